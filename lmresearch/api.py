"""The functions at the top of the package."""

import os
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lmresearch.support.errors import UserError
from lmresearch.support.lists import listed
lazy from lmresearch.config.compose import compose
lazy from lmresearch.pipeline.mix import mix as mix_runs
lazy from lmresearch.pipeline.resume import resume as resume_run
lazy from lmresearch.pipeline.train import train as train_job
lazy from lmresearch.runs.run import Run

__all__ = ["UserError", "load", "mix", "resume", "train"]


def train(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> Run:
    """One job of `lmresearch train`. A finished run of the same identity is returned as it is."""
    with _process_restored():
        return train_job(compose(listed(overrides), config_dir))


def resume(
    folder: Run | str | Path, overrides: Sequence[str] = (), trust: Sequence[str] = ()
) -> Run:
    """Finish a run or, if `overrides` change its settings, go on from it in a new one."""
    if isinstance(folder, Run):  # it is opened again, since it may have changed
        trust = [*folder.trust, *listed(trust)]
        folder = folder.folder
    with _process_restored():
        return resume_run(load(folder, trust), listed(overrides))


def mix(
    runs: Sequence[Run | str | Path] | Run | str | Path,
    output_dir: str | Path = "outputs",
    name: str | None = None,
    *,
    cache: bool = False,
    dynamic: bool = False,
    trust: Sequence[str] = (),
    device: str = "auto",
) -> Run:
    """Mix runs that share a tokenizer, with weights fitted on validation text.

    `cache` adds caches and a gate. `dynamic` adds those, and dynamic evaluation of each network.
    """
    runs = [runs] if isinstance(runs, Run) else listed(runs)
    parts = [load(run, trust, device) if isinstance(run, str | Path) else run for run in runs]
    with _process_restored():
        return mix_runs(parts, output_dir, name, cache, dynamic)


def load(folder: str | Path, trust: Sequence[str] = (), device: str = "auto") -> Run:
    """Open a run. `trust` lists the modules outside lmresearch that it may import.

    A network is loaded on `device`: auto, cpu, cuda or cuda:N.
    """
    return Run(Path(folder).expanduser(), trust, device=device)


@contextmanager
def _process_restored() -> Iterator[None]:
    """On their first use, torch and Triton set environment variables, and rich calls `random`."""
    before, random_state = {*os.environ}, random.getstate()
    try:
        yield
    finally:
        random.setstate(random_state)
        for name in os.environ.keys() - before:
            if name.startswith(("TORCHINDUCTOR_", "TRITON_", "KMP_")):
                del os.environ[name]
