"""The bits for all that a tokenizer drops, under small models of the training text.

A string s in context c has probability (n(c, s) + T(c) * spell(s)) / (n(c) + T(c)), where T(c)
counts the distinct strings seen in c. `spell` is a byte 5-gram, so no string is impossible.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from lmresearch.models.ngram import NGram, NGramModel, WittenBell
from lmresearch.support.string_table import StringTable, distinct
from lmresearch.support.strings import Strings
from lmresearch.tokenizers import Dropped, Encoding

SPELLER_ORDER = 5
END = ord("\n")
NO_STRINGS = Strings.of([])


class Seen(NamedTuple):
    """How often each string occurred in each context."""

    strings: Strings
    keys: np.ndarray  # sorted; a context above the string's index, in the low 32 bits
    counts: np.ndarray

    @classmethod
    def of(cls, dropped: Dropped) -> Seen:
        strings, ids = distinct(dropped.strings)
        keys, counts = np.unique(_keys(dropped.contexts, ids), return_counts=True)
        return cls(Strings.packed(strings.joined(), strings.lengths), keys, counts)

    @classmethod
    def merge(cls, parts: list[Seen]) -> Seen:
        table = StringTable()
        keys = [_keys(p.keys >> 32, table.add(p.strings)[p.keys & 0xFFFFFFFF]) for p in parts]
        merged, where = np.unique(np.concatenate(keys), return_inverse=True)
        counts = np.bincount(where, np.concatenate([part.counts for part in parts]))
        return cls(table.strings, merged, counts.astype(np.int64))


def _keys(contexts: np.ndarray | int, ids: np.ndarray) -> np.ndarray:
    return np.asarray(contexts, np.int64) << 32 | ids


@dataclass
class StringCode:
    """Codes one kind of dropped text: spacing, spelling or case."""

    seen: Seen
    examples: Strings = NO_STRINGS  # from which the speller learns, beside the strings seen

    @cached_property
    def _table(self) -> StringTable:
        return StringTable(self.seen.strings)

    @cached_property
    def _speller(self) -> NGramModel:
        strings = self.seen.strings + self.examples
        text = strings.as_lines() if strings else np.array([END])
        return NGram(SPELLER_ORDER).estimate(WittenBell(), text, text[:0], vocab_size=256, eos=END)

    def bits(self, dropped: Dropped) -> np.ndarray:
        if not dropped.strings:
            return np.zeros(0)
        strings, ids = distinct(dropped.strings)
        asked, where = np.unique(_keys(dropped.contexts, ids), return_inverse=True)
        context, ids = asked >> 32, asked & 0xFFFFFFFF
        byte_starts = np.cumsum(strings.lengths + 1) - strings.lengths - 1
        spelled = np.add.reduceat(self._speller.log2_probabilities(strings.as_lines()), byte_starts)

        running = np.append(0, np.cumsum(self.seen.counts))

        def between(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            first, last = np.searchsorted(self.seen.keys, [low, high])
            return running[last] - running[first], last - first

        key = _keys(context, self._table.find(strings)[ids])  # -1 for a new string
        count, _ = between(key, key + 1)
        total, kinds = between(context << 32, (context + 1) << 32)
        kinds = np.maximum(kinds, 1)  # an unseen context leaves everything to the speller
        with np.errstate(divide="ignore"):
            mass = np.logaddexp2(np.log2(count), np.log2(kinds) + spelled[ids])
        return (np.log2(total + kinds) - mass)[where]


class Residual:
    """A code for each role under which a tokenizer drops text."""

    def __init__(self, codes: Mapping[str, StringCode]) -> None:
        self._codes = codes

    @staticmethod
    def observe(encoding: Encoding) -> dict[str, Seen]:
        """What one block of training text contributes to `fit`."""
        return {role: Seen.of(dropped) for role, dropped in encoding.dropped.items()}

    @classmethod
    def fit(cls, observations: list[dict[str, Seen]], examples: Mapping[str, Strings]) -> Self:
        by_role = defaultdict(list)
        for observation in observations:
            for role, seen in observation.items():
                by_role[role].append(seen)
        merged = {role: Seen.merge(parts) for role, parts in by_role.items()}
        return cls({r: StringCode(seen, examples.get(r, NO_STRINGS)) for r, seen in merged.items()})

    def bits(self, encoding: Encoding) -> np.ndarray:
        """The residual bits that go with each token."""
        bits = np.zeros(len(encoding.ids))
        for role, dropped in encoding.dropped.items():
            bits += np.bincount(dropped.positions, self._codes[role].bits(dropped), len(bits))
        return bits

    def state(self) -> dict[str, np.ndarray]:
        state = {}
        for role, code in self._codes.items():
            strings, state[f"{role}.keys"], state[f"{role}.counts"] = code.seen
            state[f"{role}.bytes"], state[f"{role}.lengths"] = strings.joined(), strings.lengths
            state[f"{role}.examples"] = code.examples.as_lines()
        return state

    @classmethod
    def restore(cls, state: Mapping[str, np.ndarray]) -> Self:
        codes = {}
        for role in sorted({name.rpartition(".")[0] for name in state}):
            strings = Strings.checked(state[f"{role}.bytes"], state[f"{role}.lengths"])
            keys, counts = state[f"{role}.keys"], state[f"{role}.counts"]
            paired = (
                keys.shape == counts.shape == (keys.size,) and keys.dtype == counts.dtype == "i8"
            )
            if not paired or (keys[1:] <= keys[:-1]).any() or ((counts < 1) | (counts >> 48)).any():
                raise ValueError(f"the counts of {role} strings do not match their keys")
            examples = state.get(f"{role}.examples", NO_STRINGS.data)  # format 1 has none
            codes[role] = StringCode(
                Seen(strings, keys, counts), Strings.lines(examples.view("u1"))
            )
        return cls(codes)
