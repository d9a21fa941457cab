"""The jobs of the models that another model is made from."""

from collections.abc import Sequence
from dataclasses import replace

from lmresearch.config.compose import compose
from lmresearch.corpus import Corpus
from lmresearch.models import Estimator
from lmresearch.models.estimator import estimator_class
from lmresearch.support.errors import UserError
from lmresearch.support.job import GROUPS, Job
from lmresearch.support.machine import process_count

PART_SETTINGS = {*GROUPS, "experiment", "seed", "target_parameters", "name", "tags"} - {"data"}
SEEDS = 1000  # that the parts have for each seed of the whole, so that two seeds share no part


def compose_parts(estimator: Estimator, corpus: Corpus, trust: Sequence[str] | None) -> None:
    """Set `estimator.part_jobs`, so that a mistake in any part shows before training starts."""
    jobs: list[Job] = []
    for overrides in estimator.choose_parts(corpus):
        if process_count() > 1:
            raise UserError("torchrun trains one network. Start a mixture without it.")
        whole, chosen, name = estimator.job, {*map(_group, overrides)}, " ".join(overrides)
        has_tokenizer = jobs or whole.tokenizer_run or whole.is_typed("tokenizer")
        if refused := chosen - (PART_SETTINGS - {"tokenizer"} if has_tokenizer else PART_SETTINGS):
            raise UserError(
                f"The part {name} cannot set {min(refused)}. Give that setting to the mixture."
            )
        # Other defaults follow from the corpus and the tokenizer.
        shared = [f"{g}={whole[g].name}" for g in ("data", "tokenizer") if g not in chosen]
        config_dir = next(iter(whole["model"].folders), None)
        part = compose([*shared, *overrides], config_dir, trust=trust)
        if estimator_class(part["model"]).has_parts():
            raise UserError(f"The part {name} cannot have parts of its own.")
        if part.tokenizer_run:
            raise UserError(
                f"The part {name} cannot set tokenizer=stored. Give that to the mixture."
            )
        if "tokenizer" in chosen:
            estimator.job = whole = whole.with_components(part["tokenizer"])
        part = part.with_components(whole["data"], whole["tokenizer"])
        part = replace(part, author=whole.author, output_dir=whole.output_dir, metrics=())
        seed = (SEEDS * whole.seed + part.seed) % 2**62
        part = replace(part, tokenizer_run=whole.tokenizer_run)
        # What the part was given names its folder. Any note on the rest has been shown by now.
        own = {key for key in part.overridden - part.unused if _group(key) != "tokenizer"}
        jobs.append(replace(part, seed=seed, overridden=frozenset(own)))
    estimator.part_jobs = jobs


def _group(override: str) -> str:
    return override.lstrip("+~").partition("=")[0].partition(".")[0]
