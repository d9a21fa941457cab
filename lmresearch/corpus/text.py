"""Text as UTF-8 bytes, and where it may be cut."""

import hashlib
import io
import re
import threading
from collections.abc import Buffer, Iterable, Iterator
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from lmresearch.support.console import progress_of_bytes

BLOCK_BYTES = 1 << 20
LONG_LINE_BYTES = 1 << 16  # a longer line may be cut between words
SPACE = re.compile(b" ")

Span = tuple[int, int]  # from a byte up to another


class Block(NamedTuple):
    """Whole lines, or a part of a very long line that is cut between a word and a space."""

    data: np.ndarray  # uint8
    follows_word: bool = False

    @classmethod
    def of(cls, text: str) -> Block:
        return cls(np.frombuffer(text.encode(errors="replace"), np.uint8))


class _Source:
    """A file that several texts and threads read, and that is closed with the last of them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock, self.size = file, threading.Lock(), file.seek(0, io.SEEK_END)

    def read(self, start: int, end: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start)

    def __del__(self) -> None:
        self._file.close()


class Text:
    """One stream of lines, from bytes or from an open file, which it reads only when asked.

    A missing last newline is supplied, and counts in `len` but not in `size`.
    """

    def __init__(
        self, data: Buffer | IO[bytes] | _Source, spans: Iterable[Span] | None = None
    ) -> None:
        if not isinstance(data, _Source):
            data = _Source(io.BytesIO(data) if isinstance(data, Buffer) else data)
        self._source, self.spans = data, [(0, data.size)] if spans is None else [*spans]
        self.size = sum(end - start for start, end in self.spans)
        self._ending = b"\n" if self.read(self.size - 1, self.size) not in (b"", b"\n") else b""

    def __len__(self) -> int:
        return self.size + len(self._ending)

    def _located(self, start: int, end: int) -> Iterator[Span]:
        """Where the bytes from `start` to `end` lie in the source."""
        for low, high in self.spans:
            if max(start, 0) < min(end, high - low):
                yield low + max(start, 0), min(low + end, high)
            start, end = start - (high - low), end - (high - low)

    def read(self, start: int, end: int) -> bytes:
        return b"".join([self._source.read(*span) for span in self._located(start, end)])

    def select(self, spans: Iterable[Span]) -> Text:
        """Those parts, end to end. Nothing is copied."""
        return Text(self._source, (*self._located(*span) for span in spans))

    def pieces(self) -> list[Text]:
        """The stretches that were unbroken in the input."""
        return [Text(self._source, [span]) for span in self.spans]

    @property
    def data(self) -> memoryview:
        """All of it at once."""
        return memoryview(self.read(0, self.size))

    @cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for start in range(0, self.size, BLOCK_BYTES):
            digest.update(self.read(start, start + BLOCK_BYTES))
        digest.update(self._ending)
        return digest.hexdigest()

    def blocks(self, size: int = BLOCK_BYTES) -> Iterator[Block]:
        start = 0
        with progress_of_bytes("through the text", self.size) as show:
            while start < self.size:
                end = self.next_cut(start + size)
                data = self.read(start, end) + self._ending * (end == self.size)
                follows_word = self.read(start - 1, start) not in (b"", b"\n")
                yield Block(np.frombuffer(data, np.uint8), follows_word)
                show(start := end)

    def sample(self, size: int | None, parts: int = 256) -> Text:
        """About `size` bytes from all through the text, or all of it if it has no more."""
        if size is None or self.size <= size:
            return self
        starts = [self.next_cut(i * self.size // parts) if i else 0 for i in range(parts)]
        limits = zip(starts, [*starts[1:], self.size], strict=True)
        return self.select((a, min(b, self.next_cut(a + size // parts + 1))) for a, b in limits)

    def next_cut(self, position: int) -> int:
        """The first line start from `position` on or, inside a very long line, a word's end."""
        for start in range(position, self.size, LONG_LINE_BYTES):
            low = max(0, start - 4)
            window = self.read(low, start + LONG_LINE_BYTES)
            if (newline := window.find(b"\n", max(0, start - low - 1))) >= 0:
                return low + newline + 1
            for space in SPACE.finditer(window, start - low):
                before = window[max(0, space.start() - 4) : space.start()]
                if str(before, "utf-8", "ignore")[-1:].isalnum():
                    return low + space.start()
        return self.size
