"""A corpus, and how one text is split into its three parts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from msgspec import Meta

from lmresearch.corpus.text import LONG_LINE_BYTES, Text
from lmresearch.support.errors import UserError

HELD_OUT_SHARE = 0.05
MAX_HELD_OUT_BYTES = 5_000_000


@dataclass(frozen=True)
class Corpus:
    train: Text
    valid: Text
    test: Text


@dataclass(kw_only=True)
class Source(ABC):
    """An option of the `data` group."""

    context: Literal["stream", "line"] = "stream"
    train_fraction: Annotated[float, Meta(gt=0, le=1)] = 1.0

    @abstractmethod
    def read(self) -> Corpus: ...

    def load(self) -> Corpus:
        corpus = self.read()
        if self.train_fraction == 1:
            return corpus
        data = corpus.train.data
        wanted = max(1, round(len(data) * self.train_fraction))
        end = _cut(data, wanted, len(data), slack=wanted) or len(data)
        return replace(corpus, train=Text(data[:end]))


def split(text: Text, name: str, valid: Text | None = None, test: Text | None = None) -> Corpus:
    """Take whichever held-out parts are not given from the end of `text`."""
    data, end = text.data, len(text.data)
    size = max(1, min(round(end * HELD_OUT_SHARE), MAX_HELD_OUT_BYTES))
    target, parts = end, []
    for part in test, valid:
        if part is None:
            target = max(target - size, end - MAX_HELD_OUT_BYTES)
            start = _cut(data, max(1, min(target, end - 1)), end, slack=size)
            if not start:
                raise UserError(
                    f"{name} is too short to split into training, validation and test text. "
                    "Add text, or give data.valid_path and data.test_path."
                )
            part, end = Text(data[start:end]), start
        parts.append(part)
    return Corpus(train=Text(data[:end]), valid=parts[1], test=parts[0])


def _cut(data: memoryview, target: int, end: int, slack: int) -> int:
    """Where to cut `data[:end]` near `target`, leaving text on both sides; 0 if nowhere.

    A line start is best, then a word start, then any character.
    """
    reach = min(max(slack // 2, 256), LONG_LINE_BYTES)
    low = max(0, target - reach)
    window = data[low : min(end, target + reach)].tobytes().rstrip()
    for separator in b"\n", b" ":
        after = window.find(separator, max(0, target - low - 1))
        found = after if after >= 0 else window.rfind(separator)
        if found >= 0 and low + found > 0:
            return low + found + 1
    target = min(target, end - 1, low + len(window) - 1 if window else end)
    while target > 0 and data[target] & 0xC0 == 0x80:  # inside a character
        target -= 1
    return target
