"""How every kind of model is made: an estimator fits it into a folder, and loads it from there."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from lmresearch.corpus import Corpus, Text
from lmresearch.models.base import LanguageModel
from lmresearch.models.contract import TOLERANCE, check_contract
from lmresearch.support.component import ComponentConfig
from lmresearch.support.errors import UserError
from lmresearch.support.job import Job
from lmresearch.tokenizers import Tokenizer


class TrainingData(NamedTuple):
    """All that an estimator may learn from. It never sees the test text."""

    tokenizer: Tokenizer
    train: np.ndarray  # token ids, (tokens,), read-only
    valid: np.ndarray


class Fitted(NamedTuple):
    model: LanguageModel
    fields: Mapping[str, Any] = frozendict()  # for `result.json`
    step: int = 0  # where the final scores go on the curves
    token_bits: Mapping[str, np.ndarray] = frozendict()  # by split, where they are already known


class Fork(NamedTuple):
    step: int  # that the parent has reached
    write: Callable[[Path], None]  # puts into a new run's folder the checkpoint to go on from


class Log(Protocol):
    """A run's TensorBoard curves."""

    def rewind(self, step: int) -> None:
        """Before logging: keep what an interrupted run logged up to `step`."""

    def scalars(self, step: int, section: str, values: Mapping[str, float]) -> None: ...

    def validation(self, step: int, token_bits: np.ndarray) -> None:
        """Log every metric, given the bits of the first validation tokens."""

    def embeddings(self, vectors: np.ndarray, tokenizer: Tokenizer) -> None: ...


class StoredRun(Protocol):
    """What an estimator may read of a run."""

    @property
    def folder(self) -> Path: ...
    @property
    def device(self) -> str: ...  # on which a network is to be loaded
    @property
    def job(self) -> Job: ...
    @property
    def result(self) -> Mapping[str, Any]: ...
    @property
    def tokenizer(self) -> Tokenizer: ...
    @property
    def model(self) -> LanguageModel: ...
    @property
    def stored_bits(self) -> dict[str, np.ndarray]: ...
    def part(self, name: str) -> StoredRun: ...


class Estimator(ABC):
    """A subclass takes the `model` group's settings as arguments, and defines `fit` and `load`.

    The other methods are optional, and are listed in the order in which they are called.
    """

    groups: ClassVar[tuple[str, ...]] = "data", "tokenizer", "model"  # of configs that it reads
    is_seeded: ClassVar[bool] = False  # whether `job.seed` changes the model
    is_network: ClassVar[bool] = False  # whether its model is a `NeuralModel`
    unhashed_settings: ClassVar[tuple[str, ...]] = ()  # these change how it runs, not what it gives
    job: Job
    # What `choose_parts` asked for, and a function that makes an ordinary run of such a job.
    part_jobs: Sequence[Job] = ()
    train_part: Callable[[Job], StoredRun]
    open_parent: Callable[[], StoredRun]  # the run that `job.init_from` names

    @abstractmethod
    def fit(self, data: TrainingData, folder: Path, log: Log) -> Fitted:
        """Fit a model, and save in `folder` all that `load` needs."""

    @abstractmethod
    def load(self, run: StoredRun) -> LanguageModel:
        """The model that `fit` saved in `run.folder`."""

    @classmethod
    def child_choices(cls, job: Job) -> dict[str, str]:
        """By group, `model` among them: the options of a job with `init_from` this one's run."""
        raise UserError(
            f"model={job['model'].name} has no weights that training can go on from. To share its "
            "tokenizer, use tokenizer=stored tokenizer.run=RUN"
        )

    @classmethod
    def resolve(cls, job: Job) -> Job:
        """The job, with the settings that follow from others filled in."""
        return job

    @classmethod
    def unused_settings(cls, job: Job) -> dict[str, str]:
        """Each key that has no effect in this job, with the choice that makes it so."""
        keys = ["target_parameters"] + ["seed"] * (not cls.is_seeded)
        return dict.fromkeys(keys, f"model={job['model'].name}")

    @classmethod
    def of(cls, job: Job) -> Self:
        estimator = job["model"].build(cls)
        estimator.job = job
        return estimator

    def fingerprint(self) -> dict[str, Any]:
        """What decides the model besides the settings, the text, the seed and the code."""
        return {}

    def connect_processes(self) -> None:
        """Under torchrun: before the text is read, so that the others notice if this one fails."""

    def choose_parts(self, corpus: Corpus) -> Sequence[Sequence[str]]:
        """The overrides of each other model that `fit` may train, such as `["model=lstm"]`.

        All get this job's text and tokenizer. If the first chooses a tokenizer, that is the job's.
        """
        return ()

    @classmethod
    def has_parts(cls) -> bool:
        return cls.choose_parts is not Estimator.choose_parts

    def fit_tokenizer(self, tokenizer: Tokenizer, text: Text) -> None:
        tokenizer.fit(text)

    def resolve_from_data(self, tokenizer: Tokenizer, train_bytes: int) -> None:
        """Fill in, in `self.job`, the settings that depend on the text."""

    def plan(self, tokenizer: Tokenizer, train: np.ndarray) -> dict[str, Any]:
        """The sizes that a dry run prints."""
        return {"train_tokens": len(train)}

    def join_processes(self, first_one_trains: bool) -> bool:
        """Under torchrun, every process calls this. Returns whether all of them are to fit."""
        return False

    def environment(self) -> dict[str, Any]:
        """Fields for the result's `environment`."""
        return {}

    def verify(self, model: LanguageModel, tokens: np.ndarray) -> None:
        """Raise a UserError if the scores of a model with a user's code in it cannot be trusted."""
        if not all(
            c.is_ours for c in self.job.components.values() if c.group not in ("data", "tokenizer")
        ):
            for promise, distance in check_contract(model, tokens.astype(np.int64)):
                if not distance <= TOLERANCE:
                    raise UserError(
                        f'The model breaks the rule "{promise}" by {distance:.2g}, so its scores '
                        "cannot be trusted."
                    )

    def leave_processes(self) -> None:
        """Under torchrun, once the job has ended well."""

    def fork(
        self, parent: Path, changed: set[str], tokenizer: Tokenizer, train: np.ndarray
    ) -> Fork:
        """How to go on from the run in `parent` under the `changed` settings, or why not."""
        raise UserError("it has no checkpoint. Start a new run with train")


def estimator_class(model: ComponentConfig) -> type[Estimator]:
    """`model._target_` is an estimator or, like a neural body, a class that names its own."""
    found = model.find_class()
    if isinstance(name := getattr(found, "estimator", None), str):
        found = pkgutil.resolve_name(name)
    if not issubclass(found, Estimator):
        raise UserError(f"{model.target} is neither a Body nor an Estimator.")
    return found


def estimator_of(job: Job) -> Estimator:
    return estimator_class(job["model"]).of(job)
