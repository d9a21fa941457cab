"""`model=ngram`: count, smooth and save."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from lmresearch.models.estimator import Estimator, Fitted, Log, StoredRun, TrainingData
from lmresearch.models.ngram.counts import count_ngrams
from lmresearch.models.ngram.estimation import Evidence, Smoother, estimate_tables
from lmresearch.models.ngram.model import MAX_ORDER, NGramModel
from lmresearch.support.errors import UserError
from lmresearch.support.job import Job
from lmresearch.support.settings import Count


@dataclass
class NGram(Estimator):
    """An n-gram is stored if it occurs `min_counts` times, given for each order."""

    groups = *Estimator.groups, "smoothing"

    order: Annotated[int, Meta(ge=1, le=MAX_ORDER)] = 5
    across_lines: bool = False
    min_counts: Annotated[list[Count], Meta(min_length=1)] | Count = 1

    def __post_init__(self) -> None:
        given = self.min_counts if isinstance(self.min_counts, list) else [1, self.min_counts]
        if given[0] != 1 or given != sorted(given):
            raise UserError(
                "model.min_counts must start at 1 and never fall, as in [1,1,2]. "
                "To drop rare words, set tokenizer.min_count."
            )
        self._min_counts = given

    def estimate(
        self, smoother: Smoother, train: np.ndarray, valid: np.ndarray, vocab_size: int, eos: int
    ) -> NGramModel:
        """The model of the ids in `train`. Only a smoother's `auto` settings read `valid`."""
        counts = count_ngrams(train, self.order, vocab_size, eos, self.across_lines)
        used = counts.continuation if smoother.continuation_counts else counts.raw
        evidence = Evidence(used, counts, valid)
        smoother = smoother.fit(evidence)
        tables = estimate_tables(smoother, evidence, self._min_counts)
        notes = {"smoothing": asdict(smoother), "fitted_on_valid": evidence.used_validation}
        return NGramModel(tables, eos, self.across_lines, notes)

    def fit(self, data: TrainingData, folder: Path, log: Log) -> Fitted:
        began, smoother = time.perf_counter(), self.job["smoothing"].build(Smoother)
        tokenizer, train, valid = data
        model = self.estimate(smoother, train, valid, tokenizer.vocab_size, tokenizer.eos)
        fields = {"train_seconds": time.perf_counter() - began}
        model.save(folder)
        return Fitted(model, fields)

    def load(self, run: StoredRun) -> NGramModel:
        return NGramModel.load(run.folder)

    @classmethod
    def resolve(cls, job: Job) -> Job:
        return job.changed("model", across_lines=False) if job.by_line else job

    @classmethod
    def unused_settings(cls, job: Job) -> dict[str, str]:
        model, unused = job["model"].settings, super().unused_settings(job)
        if not model["across_lines"]:
            unused["data.context"] = "an n-gram that starts each line afresh"
        if model["order"] == 1:
            unused["model.min_counts"] = "model.order=1"
        if job["smoothing"].settings.get("ratios", "auto") != "auto":
            unused["smoothing.threshold"] = "smoothing.ratios"
        return unused
