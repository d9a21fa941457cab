"""Millions of byte strings at once, as spans of one array."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lmresearch.support.kernels import frozen, kernel


@dataclass(frozen=True)
class Strings:
    """String i is `data[starts[i]:ends[i]]`."""

    data: np.ndarray  # uint8
    starts: np.ndarray  # int64
    ends: np.ndarray

    @classmethod
    def of(cls, strings: Iterable[bytes]) -> Self:
        strings = list(strings)
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))
        return cls.packed(np.frombuffer(b"".join(strings), np.uint8), lengths)

    @classmethod
    def packed(cls, data: np.ndarray, lengths: np.ndarray) -> Self:
        """Strings that lie end to end."""
        ends = np.cumsum(lengths, dtype=np.int64)
        return cls(data, ends - lengths, ends)

    @classmethod
    def checked(cls, data: np.ndarray, lengths: np.ndarray) -> Self:
        """`packed`, for arrays from a file: kernels do not check their bounds."""
        fits = (
            data.dtype == np.uint8 and lengths.dtype == np.int64 and data.ndim == lengths.ndim == 1
        )
        if not fits or ((lengths < 0) | (lengths > len(data))).any() or lengths.sum() != len(data):
            raise ValueError("string lengths do not match their bytes")
        return cls.packed(data, lengths)

    @classmethod
    def lines(cls, data: np.ndarray) -> Self:
        """Each line without its newline."""
        ends = np.flatnonzero(data == ord("\n"))
        return cls(data, np.append(0, ends + 1)[:-1], ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: np.ndarray | slice) -> Strings:
        return Strings(self.data, self.starts[which], self.ends[which])

    def __add__(self, other: Strings) -> Strings:
        data = np.append(self.joined(), other.joined())
        return Strings.packed(data, np.append(self.lengths, other.lengths))

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    def joined(self) -> np.ndarray:
        return join_spans(self.data, self.starts, self.ends)

    def as_lines(self) -> np.ndarray:
        """The strings joined, with a newline after each."""
        return np.insert(self.joined(), np.cumsum(self.lengths), ord("\n"))

    def tolist(self) -> list[bytes]:
        data, ends = self.joined().tobytes(), np.cumsum(self.lengths).tolist()
        return [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def require_utf8(self) -> None:
        """Raises a ValueError otherwise."""
        self.as_lines().tobytes().decode()

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return frozen(self.data), frozen(self.starts), frozen(self.ends)


def join_spans(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The concatenation of every `data[start:end]`."""
    joined = np.empty(int(ends.sum() - starts.sum()), data.dtype)
    _join(frozen(data), frozen(starts), frozen(ends), joined)
    return joined


@kernel
def _join(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, joined: np.ndarray) -> None:
    size = 0
    for span in range(len(starts)):
        for i in range(starts[span], ends[span]):
            joined[size] = data[i]
            size += 1
