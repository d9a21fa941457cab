"""The jobs of the models that another model is made from."""

from collections.abc import Sequence
from dataclasses import replace

from lmresearch.config.compose import compose
from lmresearch.corpus import Corpus
from lmresearch.models import Estimator
from lmresearch.models.estimator import estimator_class
from lmresearch.support.errors import UserError
from lmresearch.support.job import Job
from lmresearch.support.machine import process_count


def compose_parts(estimator: Estimator, corpus: Corpus) -> None:
    """Set `estimator.part_jobs`, so that a mistake in any part shows before training starts."""
    jobs: list[Job] = []
    for overrides in estimator.choose_parts(corpus):
        if process_count() > 1:
            raise UserError("torchrun trains one network. Start a mixture without it.")
        whole, part = estimator.job, _composed(estimator.job, overrides)
        if (jobs and _chooses("tokenizer", overrides)) or _chooses("data", overrides):
            raise UserError(
                f"The part {' '.join(overrides)} chooses its own data or tokenizer. "
                "Give those settings to the mixture, and all its parts will share them."
            )
        if estimator_class(part["model"]).choose_parts is not Estimator.choose_parts:
            raise UserError(f"The part {' '.join(overrides)} cannot have parts of its own.")
        if _chooses("tokenizer", overrides):
            estimator.job = whole = whole.with_components(part["tokenizer"])
        part = part.with_components(whole["data"], whole["tokenizer"])
        part = replace(part, author=whole.author, output_dir=whole.output_dir)
        jobs.append(replace(part, seed=whole.seed + part.seed, overridden=frozenset()))
    estimator.part_jobs = jobs


def _composed(whole: Job, overrides: Sequence[str]) -> Job:
    """With the whole job's corpus and tokenizer chosen, since other defaults follow from them."""
    keys = {override.partition("=")[0] for override in overrides}
    choices = [f"{g}={whole[g].name}" for g in ("data", "tokenizer") if g not in keys]
    return compose([*choices, *overrides], next(iter(whole["model"].folders), None))


def _chooses(group: str, overrides: Sequence[str]) -> bool:
    return any(
        override.lstrip("+").startswith((f"{group}=", f"{group}.")) for override in overrides
    )
