"""How each family of models is fitted and loaded."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lmresearch.corpus import Text
from lmresearch.evaluation.evaluator import HeldOut, token_metrics
from lmresearch.models import LanguageModel
from lmresearch.models.ngram import Arpa, NGram, NGramModel, Smoother
from lmresearch.runs import identity
from lmresearch.runs.events import Events
from lmresearch.runs.job import Job
from lmresearch.runs.options import Option
from lmresearch.runs.token_cache import Tokenized
from lmresearch.tokenizers import Tokenizer, Word
lazy from lmresearch.runs.neural_recipe import NeuralRecipe

TRAIN_SAMPLE = 50_000  # the first training tokens, on which a count model gets its train figure


class Fitted(NamedTuple):
    model: LanguageModel
    events: Events
    step: int  # where the final scores go on the curves
    fields: dict[str, Any]  # for result.json
    valid_bits: np.ndarray | None = None


class Recipe(ABC):
    """Making one checks the job's settings, before any text is read."""

    groups: ClassVar[tuple[str, ...]] = "data", "tokenizer", "model"
    code: ClassVar[tuple[str, ...]] = identity.COUNTING
    is_seeded: ClassVar[bool] = False

    def __init__(self, job: Job) -> None:
        self.job = job

    def adapt(self, train: Text) -> None:
        """Settle in `job` whatever depends on the training text."""

    def hashed(self) -> dict[str, Any]:
        """All that decides the result, apart from the text, the code and the seed."""
        return {g: [o.target, o.settings] for g, o in self.job.options.items() if g != "data"}

    def agree(self, leader_trains: bool) -> bool:
        """Under torchrun, whether the other processes join the first one."""
        return False

    def explaining(self) -> AbstractContextManager[None]:
        """Turns the errors that a user can mend into messages."""
        return nullcontext()

    def environment(self) -> dict[str, Any]:
        return {}

    def fit_tokenizer(self, tokenizer: Tokenizer, text: Text) -> None:
        tokenizer.fit(text)

    def tokenizer_fingerprint(self) -> str:
        """A hash of what `fit_tokenizer` adds."""
        return ""

    def size(self, data: Tokenized) -> None:
        """Settle in `job` whatever depends on the vocabulary."""

    def plan(self, data: Tokenized) -> dict[str, Any]:
        """What a dry run prints."""
        return {"parameters": None, "steps": None, "train_tokens": len(data.train)}

    @abstractmethod
    def fit(
        self, data: Tokenized, valid: HeldOut, folder: Path, events: Callable[[int], Events]
    ) -> Fitted:
        """Fit and save the model. `events` opens the curves at the step where training starts."""

    @staticmethod
    @abstractmethod
    def load(job: Job, tokenizer: Tokenizer, folder: Path) -> LanguageModel: ...


class CountRecipe(Recipe):
    @abstractmethod
    def estimate(self, data: Tokenized, valid: HeldOut) -> NGramModel: ...

    def fit(
        self, data: Tokenized, valid: HeldOut, folder: Path, events: Callable[[int], Events]
    ) -> Fitted:
        began = time.perf_counter()
        model = self.estimate(data, valid)
        fields = {"train_seconds": time.perf_counter() - began, "train_tokens": len(data.train)}
        model.save(folder)
        curves = events(0)
        curves.log(0, "train", token_metrics(-model.log2_probabilities(data.train[:TRAIN_SAMPLE])))
        return Fitted(model, curves, 0, fields)

    @staticmethod
    def load(job: Job, tokenizer: Tokenizer, folder: Path) -> LanguageModel:
        return NGramModel.load(folder)


class NGramRecipe(CountRecipe):
    groups = *Recipe.groups, "smoothing"

    def __init__(self, job: Job) -> None:
        self.job = job.with_option(job["model"].changed(across_lines=False)) if job.by_line else job
        self.ngram, self.smoother = self.job["model"].build(NGram), job["smoothing"].build(Smoother)

    def estimate(self, data: Tokenized, valid: HeldOut) -> NGramModel:
        vocabulary = data.tokenizer.vocab_size, data.tokenizer.eos
        return self.ngram.fit(self.smoother, data.train, valid.tokens, *vocabulary)


class ArpaRecipe(CountRecipe):
    def __init__(self, job: Job) -> None:
        self.job, self.arpa = job, job["model"].build(Arpa)
        self._fingerprint = self.arpa.fingerprint()

    def hashed(self) -> dict[str, Any]:
        return super().hashed() | {"model": self._fingerprint}

    def fit_tokenizer(self, tokenizer: Tokenizer, text: Text) -> None:
        if isinstance(tokenizer, Word):
            tokenizer.use_words(self.arpa.words())
        else:
            tokenizer.fit(text)

    def tokenizer_fingerprint(self) -> str:
        return self._fingerprint

    def estimate(self, data: Tokenized, valid: HeldOut) -> NGramModel:
        return self.arpa.read(data.tokenizer)

    def fit(
        self, data: Tokenized, valid: HeldOut, folder: Path, events: Callable[[int], Events]
    ) -> Fitted:
        # The file does not say what it was trained on, nor for how long.
        unknown = dict.fromkeys(["train_seconds", "train_tokens"])
        return super().fit(data, valid, folder, events)._replace(fields=unknown)


def recipe_class(model: Option) -> type[Recipe]:
    if issubclass(model.find_class(), NGram):
        return NGramRecipe
    if issubclass(model.find_class(), Arpa):
        return ArpaRecipe
    return NeuralRecipe


def groups_read(model: Option) -> tuple[str, ...]:
    return recipe_class(model).groups
