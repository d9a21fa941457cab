"""The common words of a training text, whatever the model's own tokens are."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lmresearch.corpus import Block, Text
from lmresearch.support.string_table import StringTable, distinct
from lmresearch.support.strings import Strings
from lmresearch.tokenizers.base import Tokenizer, most_frequent
from lmresearch.tokenizers.word import Word

SAMPLE_BYTES = 1 << 22
MAX_WORDS = 30_000
JOINERS = "'’-_"  # as in don't and mother-in-law


def word_splitter(tokenizer: Tokenizer) -> Word:
    return tokenizer if isinstance(tokenizer, Word) else Word()


def is_word(text: str) -> bool:
    return text != "<unk>" and any(map(str.isalnum, text))


@dataclass
class Lexicon:
    strings: Strings  # the commonest first
    counts: np.ndarray
    compounds: Strings  # two pieces with a joiner between them, and no space

    @classmethod
    def fit(cls, text: Text, tokenizer: Tokenizer) -> Self:
        """From blocks spread over the text, so that the cost does not grow with it."""
        sample = Block(np.concatenate([b.data for b in text.sample(SAMPLE_BYTES, 32).blocks()]))
        words, ids = distinct(pieces := word_splitter(tokenizer).pieces(sample))
        counts = np.bincount(ids) * (words.lengths <= 100)
        chosen = most_frequent(counts, 1, MAX_WORDS)

        is_joiner = StringTable(Strings.of(mark.encode() for mark in JOINERS)).find(words) >= 0
        starts, ends = pieces.starts, pieces.ends
        at = np.flatnonzero(is_joiner[ids[1:-1]]) + 1
        at = at[(ends[at - 1] == starts[at]) & (ends[at] == starts[at + 1])]
        at = at[(ends[at + 1] - starts[at - 1] <= 100)]
        joined, which = distinct(Strings(sample.data, starts[at - 1], ends[at + 1]))
        compounds = joined[most_frequent(np.bincount(which), 1, MAX_WORDS)]
        return cls(words[chosen], counts[chosen], compounds)

    @cached_property
    def bits(self) -> dict[str, float]:
        """Each word's and mark's surprisal without any context, the commonest first."""
        surprisals = np.log2(self.counts.sum() / self.counts).tolist()
        return dict(zip((word.decode() for word in self.strings.tolist()), surprisals, strict=True))

    @cached_property
    def words(self) -> list[str]:
        return [*filter(is_word, self.bits)]

    def state(self) -> dict[str, np.ndarray]:
        return {
            "bytes": self.strings.joined(),
            "lengths": self.strings.lengths,
            "counts": self.counts,
            "compounds": self.compounds.as_lines(),
        }

    @classmethod
    def restore(cls, state: Mapping[str, np.ndarray]) -> Self:
        strings, counts = Strings.checked(state["bytes"], state["lengths"]), state["counts"]
        strings.require_utf8()
        if counts.shape != (len(strings),) or not (counts > 0).all():
            raise ValueError("the counts do not match the words")
        compounds = state.get("compounds", strings.data[:0])  # format 1 has none
        return cls(strings, counts, Strings.lines(compounds.view(np.uint8)))
