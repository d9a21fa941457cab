"""Fitting a mixture to the bits that its parts have stored, so without the corpus."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lmresearch.models.estimator import Estimator, Fitted, Log, StoredRun, TrainingData
from lmresearch.models.mixture.model import MixtureModel, mixed
from lmresearch.support.errors import UserError
from lmresearch.support.files import CHECKPOINT, atomic

NOT_COPIED = shutil.ignore_patterns(CHECKPOINT, "events.*", "projector*", ".*")


@dataclass
class Mixture(Estimator):
    """It keeps its own copy of each run that it mixes, as `part-0` and so on."""

    parts: str  # their models, as in "ngram+lstm"

    def fit(self, data: TrainingData, folder: Path, log: Log) -> Fitted:
        raise UserError("A mixture is made of finished runs, with: lmresearch mix RUN RUN")

    def fit_runs(self, runs: Sequence[StoredRun], folder: Path) -> Fitted:
        """`fit`, from finished runs in place of text. It loads none of their models."""
        began, splits = time.perf_counter(), ("valid", "test")
        each = {s: -np.stack([r.stored_bits[f"{s}.token_bits"] for r in runs]) for s in splits}
        weights = fit_weights(each["valid"])
        seconds, results = time.perf_counter() - began, [run.result for run in runs]
        for i, run in enumerate(runs):
            with atomic(folder / f"part-{i}") as draft:
                shutil.copytree(run.folder, draft, ignore=NOT_COPIED, copy_function=shutil.copyfile)
        fields = {
            "train_tokens": _total([result["train_tokens"] for result in results]),
            "train_seconds": _total([seconds, *(result["train_seconds"] for result in results)]),
            "parts": [run.folder.resolve().name for run in runs],
        }
        model = MixtureModel(runs, weights.tolist())
        return Fitted(model, fields, token_bits={s: -mixed(each[s], weights) for s in splits})

    def load(self, run: StoredRun) -> MixtureModel:
        weights = run.result["weights"]
        parts = [run.part(f"part-{i}") for i in range(len(weights))]
        return MixtureModel(parts, weights)


def _total(values: list[Any]) -> Any:
    return None if None in values else sum(values)


def fit_weights(log2_probabilities: np.ndarray) -> np.ndarray:
    """The weights under which the tokens are likeliest, by expectation maximisation."""
    p = np.exp2(log2_probabilities.astype(np.float64))
    p, weights = p[:, p.any(0)], np.full(len(p), 1 / len(p))
    for _ in range(1000):
        # One imagined token for each part keeps every weight above 0.
        explained = weights * (p @ (1 / (weights @ p))) + 1
        previous, weights = weights, explained / explained.sum()
        if np.abs(weights - previous).max() < 1e-6:
            break
    return weights
