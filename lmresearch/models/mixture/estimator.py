"""`model=mixture`: train the parts that a config lists, then mix them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lmresearch.corpus import Corpus
from lmresearch.models.base import LanguageModel
from lmresearch.models.estimator import Estimator, Fitted, Log, StoredRun, TrainingData
from lmresearch.models.mixture.mixing import Mixing
from lmresearch.support.errors import UserError
from lmresearch.support.job import Job


@dataclass
class Mixture(Estimator):
    is_seeded = True

    # The overrides of each run to train. Under `lmresearch mix`, a label such as "ngram+lstm".
    parts: list[str] | str
    cache: bool = False
    dynamic: bool = False

    @classmethod
    def resolve(cls, job: Job) -> Job:
        return job.changed("model", cache=True) if job["model"].settings["dynamic"] else job

    @property
    def mixing(self) -> Mixing:
        return Mixing(self.cache, self.dynamic, self.job.by_line)

    @property
    def fewest_parts(self) -> int:
        return 1 if self.cache else 2

    def choose_parts(self, corpus: Corpus) -> Sequence[Sequence[str]]:
        if isinstance(self.parts, str) or len(self.parts) < self.fewest_parts:
            raise UserError(
                "model.parts must list the overrides of two parts, or of one with model.cache=true,"
                " as in: \"model.parts=['model=ngram','model=lstm model.width=128']\". "
                "A run that lmresearch mix began is finished by the same command."
            )
        return [overrides.split() for overrides in self.parts]

    def fit(self, data: TrainingData, folder: Path, log: Log) -> Fitted:
        self.mixing.require_suitable(self.part_jobs)
        return self.mixing.fit([*map(self.train_part, self.part_jobs)], folder, data)

    def load(self, run: StoredRun) -> LanguageModel:
        return self.mixing.load(run)
