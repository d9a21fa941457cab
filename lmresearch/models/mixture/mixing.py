"""Making one model of finished runs: under fixed weights, or with caches under a gate."""

import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from lmresearch.models.base import LanguageModel
from lmresearch.models.estimator import Fitted, StoredRun, TrainingData
from lmresearch.models.mixture.model import MixtureModel, mixed
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.files import CHECKPOINT, atomic
from lmresearch.support.job import Job
lazy from lmresearch.models.mixture.adaptive import CACHES, Adaptive, CacheSettings, is_network

NOT_COPIED = shutil.ignore_patterns(CHECKPOINT, "events.*", "projector*", ".*")


@dataclass(frozen=True)
class Mixing:
    """A mixture keeps its own copy of each run that it mixes, as `part-0` and so on."""

    cache: bool
    dynamic: bool
    by_line: bool

    def require_suitable(self, parts: Sequence[Job]) -> None:
        if self.dynamic and not any(map(is_network, parts)):
            raise UserError(
                "Dynamic evaluation changes a network's weights, so one part must be a network "
                "itself, not a mixture or a count model."
            )

    def fit(self, runs: Sequence[StoredRun], folder: Path, data: TrainingData | None) -> Fitted:
        """Fixed weights need no `data`, and load no model."""
        began, results = time.perf_counter(), [run.result for run in runs]
        if self.cache:
            assert data
            settings = CacheSettings.of(data.tokenizer, data.train)
            fitted = Adaptive(runs, settings, self.dynamic, self.by_line, folder).fit(data)
            note(
                f"Note: this run stores {fitted.fields['caches']['stored_training_tokens']:,} "
                f"training tokens in {CACHES}. Whoever has the run can read that text."
            )
        else:
            fitted = _with_fixed_weights(runs)
        seconds = time.perf_counter() - began
        for i, run in enumerate(runs):
            with atomic(folder / f"part-{i}") as draft:
                shutil.copytree(run.folder, draft, ignore=NOT_COPIED, copy_function=shutil.copyfile)
        fields = {
            "train_tokens": _total([result["train_tokens"] for result in results]),
            "train_seconds": _total([seconds, *(result["train_seconds"] for result in results)]),
            "train_flops": _total([*map(_flops, results)]),
            "parts": [run.folder.resolve().name for run in runs],
            "is_seeded": any(result.get("is_seeded") for result in results),
        }
        return fitted._replace(fields={**fitted.fields, **fields})

    def load(self, run: StoredRun) -> LanguageModel:
        parts = [run.part(f"part-{i}") for i in range(len(run.result["parts"]))]
        if not self.cache:
            return MixtureModel(parts, run.result["weights"])
        settings = msgspec.convert(run.result["caches"], CacheSettings)
        return Adaptive(parts, settings, self.dynamic, self.by_line, run.folder).load()


def _with_fixed_weights(runs: Sequence[StoredRun]) -> Fitted:
    """From the bits that the runs have stored."""
    splits = "valid", "test"
    each = {s: -np.stack([run.stored_bits[f"{s}.token_bits"] for run in runs]) for s in splits}
    weights = fit_weights(each["valid"])
    model = MixtureModel(runs, weights.tolist())
    return Fitted(model, token_bits={s: -mixed(each[s], weights) for s in splits})


def _flops(result: Mapping[str, Any]) -> float | None:
    """Counting takes none. Those of a pretrained model, or of an older network, are not known."""
    is_unknown = result["train_tokens"] is None or "steps" in result or "parts" in result
    return result.get("train_flops", None if is_unknown else 0.0)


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
