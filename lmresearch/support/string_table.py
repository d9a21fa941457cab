"""A hash table that numbers byte strings in the order it first meets them."""

import numpy as np

from lmresearch.support.kernels import frozen, int64, kernel, load_word, prefetch
from lmresearch.support.strings import Strings

BATCH = 64  # strings hashed together, so that their cache misses overlap
MIX = np.uint64(0x9E3779B97F4A7C15)
HALF = np.uint64(32)


class StringTable:
    def __init__(self, strings: Strings | None = None, capacity: int = 0) -> None:
        self._bytes, self._size = np.empty(0, np.uint8), 0
        self._allocate(max(capacity, len(strings or ())))
        if strings:
            self.add(strings)

    def __len__(self) -> int:
        return self._size

    @property
    def strings(self) -> Strings:
        return Strings(self._bytes, self._offsets[: self._size], self._offsets[1 : self._size + 1])

    def find(self, strings: Strings) -> np.ndarray:
        """Each string's number, or -1. Several threads may call this at once."""
        ids = np.empty(len(strings), np.int32)
        self._look_up(strings, ids, insert=False)
        return ids

    def add(self, strings: Strings) -> np.ndarray:
        """Each string's number, new ones taking the next free numbers."""
        used = int(self._offsets[self._size])
        needed = used + int(strings.ends.sum() - strings.starts.sum())
        if needed > len(self._bytes):
            old, self._bytes = self._bytes, np.empty(needed + used, np.uint8)
            self._bytes[:used] = old[:used]
        ids = np.empty(len(strings), np.int32)
        done = 0
        while True:
            count, self._size = self._look_up(strings[done:], ids[done:], insert=True)
            done += count
            if done == len(strings):
                return ids
            known = self.strings
            self._allocate(2 * len(known))
            _, self._size = self._look_up(known, np.empty(len(known), np.int32), insert=True)

    def _allocate(self, capacity: int) -> None:
        capacity = 1 << (capacity + BATCH).bit_length()
        self._slots = np.zeros(4 * capacity, np.uint64)  # two words a slot, at most half full
        self._offsets = np.zeros(capacity + 1, np.int64)
        self._size = 0

    def _look_up(self, strings: Strings, ids: np.ndarray, insert: bool) -> tuple[int, int]:
        table = self._slots, self._bytes, self._offsets, self._size
        return _look_up(*table, *strings.arrays(), ids, insert)


class Tally:
    """How often each distinct string occurs."""

    def __init__(self) -> None:
        self.table = StringTable()
        self.counts = np.zeros(0, np.int64)

    def add(self, distinct: Strings, counts: np.ndarray) -> None:
        ids = self.table.add(distinct)
        self.counts = np.pad(self.counts, (0, len(self.table) - len(self.counts)))
        self.counts[ids] += counts


def distinct(strings: Strings) -> tuple[Strings, np.ndarray]:
    """The distinct strings, and each string's place among them."""
    table = StringTable(capacity=len(strings) // 8)
    ids = table.add(strings)
    return table.strings, frozen(ids)


@kernel
def _word(data: np.ndarray, start: int, end: int) -> np.uint64:
    """Up to eight bytes of `data[start:end]`, padded with zeros."""
    size = min(end - start, 8)
    word = np.uint64(0)
    if start + 8 <= len(data):
        half = np.uint64(4 * size)  # two shifts, since one of 64 bits is undefined
        return load_word(data, start) & ~((~word << half) << half)
    for i in range(size):
        word |= np.uint64(data[start + i]) << np.uint64(8 * i)
    return word


@kernel
def _look_up(
    slots: np.ndarray,
    stored: np.ndarray,
    offsets: np.ndarray,
    size: int,
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    ids: np.ndarray,
    insert: bool,
) -> tuple[int, int]:
    """Fill `ids` until the table is full; return how many are filled, and the table's size.

    A slot holds a string's first eight bytes, then a tag above its number plus one. A short
    string's tag is its length, so it is matched without reading the stored bytes.
    """
    mask = len(slots) - 2
    heads, tags = np.empty(BATCH, np.uint64), np.empty(BATCH, np.uint64)
    homes = np.empty(BATCH, np.int64)
    for first in range(0, len(starts), BATCH):
        if insert and size + BATCH >= len(offsets):
            return first, size
        count = min(BATCH, len(starts) - first)
        for j in range(count):
            start, end = starts[first + j], ends[first + j]
            head, tag = _word(data, start, end), np.uint64(end - start)
            if end - start > 8:
                for i in range(start + 8, end, 8):
                    tag = (tag ^ (tag >> HALF) ^ _word(data, i, end)) * MIX
                tag = (tag >> HALF) | np.uint64(16)
            mixed = (head + tag) * MIX
            heads[j], tags[j] = head, tag
            homes[j] = int64(((mixed ^ (mixed >> HALF)) * MIX) >> HALF) & mask
            prefetch(slots, homes[j])
        for j in range(count):
            start, length = starts[first + j], ends[first + j] - starts[first + j]
            slot = homes[j]
            while True:
                entry = slots[slot + 1]
                number = int64(entry & np.uint64(0xFFFFFFFF)) - 1
                if number < 0:
                    break
                if slots[slot] == heads[j] and entry >> HALF == tags[j]:
                    if length <= 8:
                        break
                    at, i = offsets[number], 8
                    if offsets[number + 1] - at == length:
                        while i < length and stored[at + i] == data[start + i]:
                            i += 1
                        if i == length:
                            break
                slot = (slot + 2) & mask
            if number < 0 and insert:
                number, at = size, offsets[size]
                for i in range(length):
                    stored[at + i] = data[start + i]
                size += 1
                offsets[size] = at + length
                slots[slot], slots[slot + 1] = heads[j], (tags[j] << HALF) | np.uint64(size)
            ids[first + j] = number
    return len(starts), size
