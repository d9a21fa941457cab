"""Cutting text into pieces by the kinds of its characters, in any script."""

from collections.abc import Callable
from enum import IntEnum
from functools import cache, cached_property
from itertools import product

import numpy as np
import regex

from lmresearch.corpus import Block, Text
from lmresearch.support.kernels import frozen, int64, kernel
from lmresearch.support.machine import parallel_map
from lmresearch.support.string_table import Tally, distinct
from lmresearch.support.strings import Strings

CODE_POINTS = 0x110000
ASSIGNED_PLANES = (0, 0x40000), (0xE0000, 0xE1000)


class Kind(IntEnum):
    EDGE = 0  # beyond either end of the text
    NEWLINE = 1
    SPACE = 2
    BLANK = 3  # other white space
    LETTER = 4
    DIGIT = 5
    MARK = 6  # punctuation, symbols and all else


# Combining marks and the two joiners are inside words, in Hindi and Persian for instance.
LETTERS = r"\p{L}\p{M}" + "\u200c\u200d"
DIGITS = r"\p{N}"
WHITE = Kind.EDGE, Kind.NEWLINE, Kind.SPACE, Kind.BLANK

Rule = Callable[[Kind, Kind, Kind], bool]


@cache
def kinds() -> np.ndarray:
    """The kind of each code point."""
    table = np.full(CODE_POINTS, Kind.MARK, np.uint8)
    runs = regex.compile(rf"(\s+)|([{LETTERS}]+)|({DIGITS}+)")  # groups 1 to 3 are kinds 3 to 5
    for low, high in ASSIGNED_PLANES:
        characters = np.arange(low, high, dtype="<u4").tobytes().decode("utf-32-le", "replace")
        for run in runs.finditer(characters):
            table[low + run.start() : low + run.end()] = Kind.SPACE + (run.lastindex or 0)
    table[ord("\n")], table[ord(" ")] = Kind.NEWLINE, Kind.SPACE
    return frozen(table)


@cache
def kinds_with_ascii_blanks() -> np.ndarray:
    """A no-break space and its like count as marks, as in tools that read bytes."""
    table = np.where(kinds() == Kind.BLANK, np.uint8(Kind.MARK), kinds())
    table[[*b"\t\v\f\r"]] = Kind.BLANK
    return frozen(table)


class Splitter:
    """`begins(before, this, after)` says where a piece starts; `skip` lies between pieces."""

    def __init__(
        self, begins: Rule, skip: tuple[Kind, ...] = (), table: Callable[[], np.ndarray] = kinds
    ) -> None:
        self._begins, self._skip, self._kinds = begins, (Kind.EDGE, *skip), table

    @cached_property
    def _actions(self) -> np.ndarray:
        """By three kinds in a row: 1 if a piece opens at the second, plus 2 if one closes."""
        table = np.zeros((8, 8, 8), np.uint8)
        for before, this, after in product(Kind, repeat=3):
            apart = before in self._skip or this in self._skip or self._begins(before, this, after)
            opens, closes = apart and this not in self._skip, apart and before not in self._skip
            table[before, this, after] = opens + 2 * closes
        return frozen(table.ravel())

    def __call__(self, block: Block) -> Strings:
        starts, ends = np.empty((2, len(block.data) + 2), np.int64)
        count = _split(frozen(block.data), self._kinds(), self._actions, starts, ends)
        return Strings(block.data, starts[:count], ends[:count])


def count_pieces(text: Text, split: Callable[[Block], Strings]) -> tuple[Strings, np.ndarray]:
    """The distinct pieces in order of appearance, and how often each occurs."""

    def count(block: Block) -> tuple[Strings, np.ndarray]:
        pieces, ids = distinct(split(block))
        return pieces, np.bincount(ids)

    tally = Tally()
    for pieces, counts in parallel_map(count, text.blocks()):
        tally.add(pieces, counts)
    return tally.table.strings, tally.counts


@kernel
def character_at(data: np.ndarray, i: int) -> tuple[int, int]:
    """The code point at `data[i]` and its size. Bytes that are not UTF-8 stay in bounds."""
    code = int64(data[i])
    if code < 0xC0:
        return code, 1
    size = min(2 if code < 0xE0 else 3 if code < 0xF0 else 4, len(data) - i)
    code &= 0x7F >> size
    for j in range(1, size):
        code = code << 6 | data[i + j] & 0x3F
    return min(code, CODE_POINTS - 1), size


@kernel
def _split(
    data: np.ndarray, kinds: np.ndarray, actions: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> int:
    """No branch depends on where words end, which a processor could not predict."""
    opened = closed = window = np.uint64(0)
    this = after = 0
    while this < len(data) or window & np.uint64(0o7):
        kind, size = np.uint8(0), 0
        if after < len(data):
            code, size = int64(data[np.uint64(after)]), 1
            if code >= 0x80:
                code, size = character_at(data, after)
            kind = kinds[np.uint64(code)]
        window = (window << np.uint64(3) | kind) & np.uint64(0o777)
        starts[opened] = ends[closed] = this
        opened += actions[window] & np.uint64(1)
        closed += actions[window] >> np.uint64(1)
        this, after = after, after + size
    ends[closed] = len(data)
    return int64(opened)
