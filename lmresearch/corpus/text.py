"""Text as UTF-8 bytes, and where it may be cut."""

import hashlib
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

BLOCK_BYTES = 1 << 20
LONG_LINE_BYTES = 1 << 16  # a longer line may be cut between words

NEWLINE = re.compile(b"\n")
SPACE = re.compile(b" ")


class Block(NamedTuple):
    """Whole lines, or a part of a very long line that is cut between a word and a space."""

    data: np.ndarray  # uint8
    follows_word: bool = False

    @classmethod
    def of(cls, text: str) -> Block:
        return cls(np.frombuffer(text.encode(errors="replace"), np.uint8))


class Text:
    """One stream of lines. A missing last newline is supplied, and counts as a byte."""

    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        self.data = memoryview(data).toreadonly()
        self._ending = b"\n" if self.data[-1:] not in (b"", b"\n") else b""

    def __len__(self) -> int:
        return len(self.data) + len(self._ending)

    @cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256(self.data)
        digest.update(self._ending)
        return digest.hexdigest()

    def blocks(self, size: int = BLOCK_BYTES) -> Iterator[Block]:
        start = 0
        while start < len(self.data):
            end = self.next_cut(start + size)
            data = self.data[start:end]
            if end == len(self.data) and self._ending:
                data = memoryview(data.tobytes() + self._ending)
            yield Block(np.frombuffer(data, np.uint8), start > 0 and self.data[start - 1] != 10)
            start = end

    def next_cut(self, position: int) -> int:
        """The first line start from `position` on or, inside a very long line, a word's end."""
        for start in range(position, len(self.data), LONG_LINE_BYTES):
            if newline := NEWLINE.search(self.data, start - 1, start + LONG_LINE_BYTES):
                return newline.end()
            for space in SPACE.finditer(self.data, start, start + LONG_LINE_BYTES):
                before = self.data[max(0, space.start() - 4) : space.start()]
                if str(before, "utf-8", "ignore")[-1:].isalnum():
                    return space.start()
        return len(self.data)
