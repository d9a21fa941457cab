"""The query engine: any back-off model, whichever smoother or file it came from."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from lmresearch.models.base import LanguageModel
from lmresearch.models.ngram.trie import Grams, match
from lmresearch.models.streams import require_known_ids
from lmresearch.support.files import LAYOUT_VERSION, atomic, write_json
from lmresearch.support.kernels import frozen, kernel
from lmresearch.support.machine import parallel_map, thread_count

MAX_ORDER = 100
# A block goes through one order after another, so a long one finds more of each in the CPU's cache.
BLOCK_TOKENS, THREAD_TOKENS = 1 << 18, 1 << 14  # at most; and the fewest that are worth a thread
BLOCK_MATCHES = 1 << 21  # tokens times orders, which bounds a thread's memory
ARRAYS = {"first": np.int32, "suffix": np.int32, "probability": np.float32, "backoff": np.float32}


class Table(NamedTuple):
    """P(w | h) is `probability` if (h, w) is stored, else `backoff[h]` times the order below."""

    grams: Grams
    probability: np.ndarray  # for each n-gram
    backoff: np.ndarray  # for each history


class Backoff(NamedTuple):
    """The distribution after one history."""

    stored: np.ndarray  # the words that have a probability of their own after it
    weight: float | None  # by which each other word's probability is multiplied
    probabilities: np.ndarray  # (vocab,)


class NGramModel(LanguageModel):
    def __init__(
        self, tables: list[Table], eos: int, across_lines: bool, notes: dict[str, Any]
    ) -> None:
        self.tables, self.eos, self.across_lines, self.notes = tables, eos, across_lines, notes
        self.order, self.vocab_size = len(tables), len(tables[0].grams)
        self._levels = [table.grams for table in tables]

    def log2_probabilities(self, tokens: np.ndarray, by_line: bool = False) -> np.ndarray:
        result = np.empty(len(tokens))

        def score(block: slice) -> None:
            probability = result[block]
            probability.fill(1)
            longer = np.full(len(probability), -1, np.int32)
            matches = [*zip(self.tables, self._match(tokens, block, by_line), strict=True)]
            for (_, stored, backoff), (history, gram) in reversed(matches):
                _multiply(frozen(stored), gram, longer, probability)
                _multiply(frozen(backoff), history, gram, probability)
                longer = gram
            with np.errstate(divide="ignore"):
                np.log2(probability, out=probability)

        list(parallel_map(score, self._blocks(tokens)))
        return result

    def matched_orders(self, tokens: np.ndarray, by_line: bool = False) -> np.ndarray:
        """For each token, the order of the longest stored n-gram that ends in it."""
        orders = np.zeros(len(tokens), np.uint8)
        for block in self._blocks(tokens):
            for _, gram in self._match(tokens, block, by_line):
                orders[block] += gram >= 0
        return orders

    def _blocks(self, tokens: np.ndarray) -> list[slice]:
        share = max(THREAD_TOKENS, -(-len(tokens) // thread_count()))
        size = min(share, BLOCK_TOKENS, BLOCK_MATCHES // self.order)
        return [slice(start, start + size) for start in range(0, len(tokens), size)]

    def _match(
        self, tokens: np.ndarray, block: slice, by_line: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`match` for a block of the tokens, with the context before it."""
        context = min(block.start, self.order)
        stream = np.append(np.int32(self.eos), tokens[block.start - context : block.stop])
        require_known_ids(stream, self.vocab_size)
        barrier = self.eos if by_line and self.across_lines else None
        for history, gram in match(self._levels, stream, barrier):
            yield history[context:], gram[context:]

    def step(self, tokens: np.ndarray, state: Any = None) -> tuple[np.ndarray, Any]:
        before = np.full((len(tokens), 1), self.eos) if state is None else state
        state = np.hstack([before, tokens]).astype(np.int32)[:, -self.order :]
        return np.stack([self._distribution(recent) for recent in state]), state

    def _distribution(self, recent: np.ndarray) -> np.ndarray:
        *_, longest = self.backoff_path(recent)
        return longest.probabilities

    def distributions(
        self, tokens: np.ndarray, positions: np.ndarray, by_line: bool = False
    ) -> Iterator[np.ndarray]:
        for block in self._blocks(tokens):
            histories = np.stack([history for history, _ in self._match(tokens, block, by_line)], 1)
            mine = positions[(block.start <= positions) & (positions < block.stop)]
            for own in histories[mine - block.start].tolist():
                *_, longest = self._path(own)
                yield longest.probabilities

    def backoff_path(self, recent: np.ndarray) -> Iterator[Backoff]:
        """For each stored history that ends the ids in `recent`, from the empty one up.

        All of them share one array of probabilities, which changes as the history grows.
        """
        return self._path([history[-1] for history, _ in match(self._levels, np.append(recent, 0))])

    def _path(self, histories: list[int]) -> Iterator[Backoff]:
        result = self.tables[0].probability.astype(np.float64)
        yield Backoff(self._all_words, None, result)
        for n, history in enumerate(histories[1:], 1):
            if history < 0:
                break
            grams, probability, backoff = self.tables[n]
            words = children = np.arange(grams.first[history], grams.first[history + 1])
            for level in self._levels[n:0:-1]:
                words = level.suffix[words]
            result *= backoff[history]
            result[words] = probability[children]
            yield Backoff(words, float(backoff[history]), result)

    @cached_property
    def _all_words(self) -> np.ndarray:
        return np.arange(self.vocab_size)

    @property
    def parameters(self) -> int:
        return sum(map(len, self._levels))

    def describe(self) -> dict[str, Any]:
        protocol = {"context_tokens": self.order - 1, "across_lines": self.across_lines}
        return {"protocol": protocol, "ngrams": [*map(len, self._levels)], **self.notes}

    def diagnose(self, tokens: np.ndarray) -> dict[str, Any]:
        matched = np.bincount(self.matched_orders(tokens), minlength=self.order + 1)[1:]
        return {"matched_orders": (matched / len(tokens)).tolist()}

    def explain(self, tokens: np.ndarray, by_line: bool) -> dict[str, np.ndarray]:
        return {"orders": self.matched_orders(tokens, by_line)}

    def save(self, folder: Path) -> None:
        with atomic(folder / "ngram") as draft:
            draft.mkdir()

            def write(order: int) -> None:
                grams, *weights = self.tables[order - 1]
                for name, array in zip(ARRAYS, [grams.first, grams.suffix, *weights], strict=True):
                    np.save(draft / f"{order}-{name}.npy", array)

            list(parallel_map(write, range(self.order, 0, -1)))
            header = {"order": self.order, "eos": self.eos, "across_lines": self.across_lines}
            header = {"format_version": LAYOUT_VERSION, **header}
            write_json(draft / "header.json", header | {"notes": self.notes})

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Map the arrays into memory; nothing is read until it is needed."""
        header = json.loads((folder / "ngram/header.json").read_text())
        tables: list[Table] = []
        for order in range(1, header["order"] + 1):
            arrays = [frozen(np.load(folder / f"ngram/{order}-{name}.npy", "r")) for name in ARRAYS]
            first, suffix, probability, backoff = arrays
            histories = len(tables[-1].grams) if tables else 1
            shapes = [(histories + 1,), (first[-1],), (first[-1],), (histories,)]
            if [(a.dtype, a.shape) for a in arrays] != [*zip(ARRAYS.values(), shapes, strict=True)]:
                raise ValueError(f"the arrays of order {order} do not belong together")
            tables.append(Table(Grams(first, suffix), probability, backoff))
        return cls(tables, header["eos"], header["across_lines"], header["notes"])


@kernel
def _multiply(values: np.ndarray, index: np.ndarray, unless: np.ndarray, p: np.ndarray) -> None:
    """Multiply `p` by `values[index]` where that index is found and the one in `unless` is not."""
    chosen, count = np.empty(len(p), np.uint32), np.uint64(0)
    for t in range(len(p)):  # listed first, so that no load waits behind a branch
        chosen[count] = t
        count += np.uint64(~index[t] & unless[t] < 0)
    for t in chosen[:count]:
        p[t] *= values[np.uint64(index[t])]
