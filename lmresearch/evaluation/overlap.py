"""How much of a text a run was trained on, by a sample of the training text's passages.

A passage is 40 letters and digits in a row. Blanks, line ends, punctuation, the case of ASCII
letters and each line's first number do not count, so a copy that was wrapped or numbered anew has
the same passages. Passages are sampled by their hash, so two texts agree on which ones they keep.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from lmresearch.corpus import Block, Text
from lmresearch.support.kernels import frozen, int64, kernel
from lmresearch.support.machine import parallel_map
from lmresearch.tokenizers.splitting import Kind, character_at, kinds

PASSAGE = 40  # characters; shorter ones recur by chance in any text
KEPT_PASSAGES = 1 << 18  # at most, about
MULTIPLIER = 0x9E3779B97F4A7C15
OLDEST_WEIGHT = pow(MULTIPLIER, PASSAGE, 2**64)  # of the first character in a passage's hash
NEWLINE, LETTER, DIGIT = int(Kind.NEWLINE), int(Kind.LETTER), int(Kind.DIGIT)
ZERO, COLON, DOT = b"0:."  # in ASCII, the colon follows the digits


@dataclass(frozen=True)
class Passages:
    share: float  # of all passages, that are kept
    hashes: np.ndarray  # uint32, sorted and distinct

    @staticmethod
    def share_for(train: Text) -> float:
        return min(1, KEPT_PASSAGES / len(train))

    @staticmethod
    def observe(block: Block, share: float) -> np.ndarray:
        """The hash of each passage that is kept."""
        hashes, limit = np.empty(len(block.data), np.uint32), np.uint64(share * 2**32)
        return hashes[: _hash(frozen(block.data), kinds(), limit, hashes)].copy()

    @classmethod
    def fit(cls, share: float, observations: Iterable[np.ndarray]) -> Self:
        hashes = np.sort(np.concatenate([*observations]))
        return cls(share, hashes[np.diff(hashes, prepend=-1) != 0])

    def union(self, other: Passages) -> Self:
        """The passages of both texts. Each sample holds all that the smaller share keeps."""
        return self.fit(min(self.share, other.share), [self.hashes, other.hashes])

    def overlap(self, text: Text) -> float | None:
        """The share of the text's passages that are among these. None if it has too few."""
        blocks = (*piece.blocks() for piece in text.pieces())
        asked = np.concatenate([*parallel_map(lambda b: self.observe(b, self.share), blocks)])
        known = self.hashes.searchsorted(asked, "right") > self.hashes.searchsorted(asked)
        return float(known.mean()) if len(asked) else None

    def state(self) -> dict[str, np.ndarray]:
        return {"share": np.array([self.share], float), "hashes": self.hashes}

    @classmethod
    def restore(cls, state: Mapping[str, np.ndarray]) -> Self:
        if not 0 < (share := state["share"].item()) <= 1 or state["hashes"].ndim != 1:
            raise ValueError("the passages are not a sample")
        return cls(share, state["hashes"])


@kernel
def _hash(data: np.ndarray, kinds: np.ndarray, limit: np.uint64, hashes: np.ndarray) -> int:
    """Keep the low half of each rolling hash whose high half is below `limit`; return how many."""
    codes = np.empty(len(data) + 1, np.uint32)
    i = 0
    count, had_number, one = np.uint64(0), False, np.uint64(1)
    while i < len(data):
        code, size = int64(data[np.uint64(i)]), 1
        if code >= 0x80:
            code, size = character_at(data, i)
        kind = kinds[np.uint64(code)]
        i += size
        if kind == DIGIT and not had_number:  # skip the rest of 12, 1.2 or 1:2
            had_number = True
            while i < len(data) and (ZERO <= data[i] <= COLON or data[i] == DOT):
                i += 1
            continue
        had_number &= kind != NEWLINE
        codes[count] = code | 32 * (code < 0x80)  # lower case
        count += np.uint64((kind == LETTER) | (kind == DIGIT))

    kept, window = np.uint64(0), np.uint64(PASSAGE)
    rolling = np.uint64(0)
    for j in range(min(count, window - one)):
        rolling = (rolling + codes[j]) * np.uint64(MULTIPLIER)
    for j in range(window - one, count):
        rolling = (rolling + codes[j]) * np.uint64(MULTIPLIER)
        if rolling >> np.uint64(32) < limit:
            hashes[kept] = rolling ^ (rolling >> np.uint64(24))
            kept += one
        rolling -= codes[j + one - window] * np.uint64(OLDEST_WEIGHT)
    return int64(kept)
