"""The functions at the top of the package."""

from collections.abc import Sequence
from pathlib import Path

from lmresearch.support.errors import UserError
lazy from lmresearch.runs import mixing
lazy from lmresearch.runs.composition import compose
lazy from lmresearch.runs.execution import execute
lazy from lmresearch.runs.resuming import resume_run
lazy from lmresearch.runs.run import Run

__all__ = ["UserError", "load", "mix", "resume", "train"]


def train(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> Run:
    """One job of `lmresearch train`. A finished run of the same identity is returned as it is."""
    return execute(compose(overrides, config_dir))


def resume(folder: str | Path, overrides: Sequence[str] = (), trust: Sequence[str] = ()) -> Run:
    """Finish a run or, if `overrides` change its settings, go on from it in a new one."""
    return resume_run(load(folder, trust), overrides)


def mix(
    runs: Sequence[Run | str | Path], output_dir: str | Path = "outputs", name: str | None = None
) -> Run:
    """Interpolate runs that share a tokenizer, with weights fitted on validation text."""
    parts = [load(run) if isinstance(run, str | Path) else run for run in runs]
    return mixing.mix(parts, output_dir, name)


def load(folder: str | Path, trust: Sequence[str] = ()) -> Run:
    """Open a run. `trust` lists the modules outside lmresearch that it may import."""
    return Run(Path(folder).expanduser(), trust)
