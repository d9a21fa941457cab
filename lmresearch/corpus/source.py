"""A corpus, and the base class of the `data` group."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from msgspec import Meta

from lmresearch.corpus.splitting import cut_near, tail, with_training_text
from lmresearch.corpus.text import Text

HELD_OUT = "valid", "test"


@dataclass(frozen=True)
class Corpus:
    train: Text
    valid: Text
    test: Text
    report: Sequence[str] = ()  # sentences on what was read, for the user

    @property
    def texts(self) -> Mapping[str, Text]:
        return {"train": self.train, "valid": self.valid, "test": self.test}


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
        train = corpus.train
        wanted = max(1, round(train.size * self.train_fraction))
        end = cut_near(train, wanted, train.size, slack=wanted) or train.size
        report = [*corpus.report, f"data.train_fraction keeps {end:,} bytes of the training text."]
        return replace(corpus, train=train.select([(0, end)]), report=report)


def split(text: Text, name: str, **given: Text) -> Corpus:
    """Take whichever of `valid` and `test` are not given from the end of `text`."""
    cuts = tail(text, [part for part in HELD_OUT if part not in given], name)
    texts = with_training_text(text, cuts) | given
    return Corpus(texts["train"], texts["valid"], texts["test"])
