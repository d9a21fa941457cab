"""Train any language model on any text, and rank it by a number that can be trusted."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lmresearch.support.errors import UserError

if TYPE_CHECKING:
    from lmresearch.runs.run import Run

__version__ = "0.1.0"
__all__ = ["UserError", "load", "mix", "resume", "train"]


def train(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> "Run":
    """One job of `lmresearch train`. A finished run of the same identity is returned as it is."""
    from lmresearch.runs.composition import compose
    from lmresearch.runs.execution import execute

    return execute(compose(overrides, config_dir))


def resume(folder: str | Path, overrides: Sequence[str] = (), trust: Sequence[str] = ()) -> "Run":
    """Finish a run or, if `overrides` change its settings, go on from it in a new one."""
    from lmresearch.runs.resuming import resume_run

    return resume_run(load(folder, trust), overrides)


def mix(
    runs: Sequence["Run | str | Path"], output_dir: str | Path = "outputs", name: str | None = None
) -> "Run":
    """Interpolate runs that share a tokenizer, with weights fitted on validation text."""
    from lmresearch.runs.mixing import mix

    return mix(
        [load(run) if isinstance(run, str | Path) else run for run in runs], output_dir, name
    )


def load(folder: str | Path, trust: Sequence[str] = ()) -> "Run":
    """Open a run. `trust` lists the modules outside lmresearch that it may import."""
    from lmresearch.runs.run import Run

    return Run(Path(folder).expanduser(), trust)
