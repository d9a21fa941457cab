"""How the n-grams of one order are stored and found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lmresearch.support.kernels import frozen, int64, kernel, prefetch

CHUNK_BITS = 16
LOCKSTEP = 512


@dataclass(frozen=True)
class Grams:
    """An n-gram is a pair of (n-1)-grams: its history, and its suffix, which lacks the first word.

    History h owns the n-grams from `first[h]` to `first[h + 1]`, sorted by `suffix`. A unigram's
    number is its token id; its history and its suffix are the one 0-gram.
    """

    first: np.ndarray  # int32, (histories + 1,)
    suffix: np.ndarray  # int32, (n-grams,)

    @classmethod
    def unigrams(cls, vocab_size: int) -> Grams:
        return cls(np.array([0, vocab_size], np.int32), np.zeros(vocab_size, np.int32))

    @classmethod
    def of(cls, history: np.ndarray, suffix: np.ndarray, histories: int) -> Grams:
        """From sorted pairs."""
        return cls(offsets(np.bincount(history, minlength=histories)), suffix.astype(np.int32))

    def __len__(self) -> int:
        return len(self.suffix)

    def history(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.first) - 1, dtype=np.int32), np.diff(self.first))

    def find(self, history: np.ndarray, suffix: np.ndarray) -> np.ndarray:
        """The n-gram with each history and suffix; -1 if there is none, or if either is -1."""
        found = np.full(len(history), -1, np.int32)
        _search(frozen(self.first), frozen(self.suffix), frozen(history), frozen(suffix), found)
        return found


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Where each of consecutive groups starts, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=starts[1:], dtype=np.int32)
    return starts


def chunks(starts: np.ndarray) -> list[tuple[int, int]]:
    """Ranges of groups that fit the cache: one group, or at most 2**16 groups and members."""
    size, groups = 1 << CHUNK_BITS, len(starts) - 1
    straddling = np.searchsorted(starts, np.arange(size, starts[-1], size, dtype=np.int32), "right")
    edges = {*(straddling - 1).tolist(), *straddling.tolist(), *range(0, groups, size), groups}
    return list(pairwise(sorted(edges)))


def match(
    levels: Sequence[Grams], stream: np.ndarray, barrier: int | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each order, the history before each of `stream[1:]` and the n-gram that ends there.

    -1 means not stored. No n-gram may hold the token `barrier`, except at its ends.
    """
    ending = stream.astype(np.int32)
    yield np.zeros(len(stream) - 1, np.int32), ending[1:]
    for order, grams in enumerate(levels[1:], 2):
        history = ending[:-1]
        if order > 2 and barrier is not None:
            history = np.where(stream[:-1] == barrier, np.int32(-1), history)
        ending = np.append(np.int32(-1), grams.find(history, ending[1:]))
        yield history, ending[1:]


@kernel
def _search(
    first: np.ndarray,
    stored: np.ndarray,
    history: np.ndarray,
    suffix: np.ndarray,
    found: np.ndarray,
) -> None:
    """Many binary searches in lockstep and without branches, so that their cache misses overlap."""
    one, total = np.uint64(1), np.uint64(len(stored))
    asked, active = np.empty(LOCKSTEP, np.uint64), np.empty(LOCKSTEP, np.uint64)
    low, size = np.empty(LOCKSTEP, np.uint64), np.empty(LOCKSTEP, np.uint64)
    wanted = np.empty(LOCKSTEP, np.int32)
    for start in range(0, len(history), LOCKSTEP):
        count = searching = np.uint64(0)
        for i in range(start, min(start + LOCKSTEP, len(history))):
            prefetch(first, history[np.uint64(i)])
            asked[count] = i
            count += np.uint64(history[np.uint64(i)] | suffix[np.uint64(i)] >= 0)
        for j in range(count):
            h = np.uint64(history[asked[j]])
            end = min(np.uint64(first[h + one]), total)  # in bounds even if the file is damaged
            low[j], wanted[j] = min(np.uint64(first[h]), end), suffix[asked[j]]
            # Suffixes are distinct, so number s cannot lie beyond place s.
            size[j] = min(end - low[j], np.uint64(wanted[j]) + one)
            prefetch(stored, low[j] + (size[j] >> one))
            active[searching] = j
            searching += np.uint64(size[j] > one)
        while searching:
            remaining = np.uint64(0)
            for k in range(searching):
                j = active[k]
                half = size[j] >> one
                sign = (int64(stored[low[j] + half]) - wanted[j] - 1) >> 63
                low[j] += half & np.uint64(sign)
                size[j] -= half
                active[remaining] = j
                remaining += np.uint64(size[j] > one)
            searching = remaining
        for j in range(count):
            if size[j]:
                found[asked[j]] = int64(low[j]) | -int64(stored[low[j]] != wanted[j])
