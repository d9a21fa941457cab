"""The list of commands, and those that make runs."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import lmresearch
from lmresearch.cli import analysing, ranking, using
from lmresearch.cli.using import Device, Trust
from lmresearch.support.machine import keep_freed_memory
lazy from lmresearch.cli import training

app = App(
    name="lmresearch",
    help=lmresearch.__doc__,
    version=lmresearch.__version__,
    default_parameter=Parameter(negative=()),
)


@app.command
def train(*overrides: str) -> None:
    """Train a model, or with -m a sweep: lmresearch train data=ptb model=lstm"""
    training.train(list(overrides))


@app.command
def resume(
    run: Path,
    /,
    *overrides: str,
    trust: Trust = (),
    device: Annotated[str | None, Parameter(help="The same as trainer.device.")] = None,
) -> None:
    """Finish a run, or fork it with other settings, such as a larger budget."""
    keep_freed_memory()
    if device and "trainer" in lmresearch.load(run, trust, device).job.components:
        overrides = *overrides, f"trainer.device={device}"
    resumed = lmresearch.resume(run, overrides, trust)
    training.report({**resumed.result, "folder": str(resumed.folder)})


@app.command
def mix(
    *runs: Path,
    cache: bool = False,
    dynamic: bool = False,
    output_dir: Path = Path("outputs"),
    name: str | None = None,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Mix runs that share a tokenizer, with weights fitted on validation text.

    Parameters
    ----------
    cache
        Add caches of the text already read, under a learnt gate. One run is enough. The new run
        stores the training text's tokens.
    dynamic
        As --cache, and each network also goes on learning from the text that it scores.
    """
    keep_freed_memory()
    mixture = lmresearch.mix(
        runs, output_dir, name, cache=cache, dynamic=dynamic, trust=trust, device=device
    )
    training.report({**mixture.result, "folder": str(mixture.folder)})


@app.command
def check(*overrides: str, config_dir: str | None = None) -> None:
    """Train a model for a few steps, and test that it keeps the model contract."""
    training.check(list(overrides), config_dir)


for command in "evaluate", "score", "sample", "complete", "cloze", "correct", "export", "tokenize":
    app.command(getattr(using, command))
for command in "compare", "pairs", "inspect":
    app.command(getattr(analysing, command))
app.command(ranking.leaderboard)
app.command(ranking.plot)
