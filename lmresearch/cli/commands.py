"""Every command but `train`, whose arguments are Hydra's."""

import json as json_module
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

import lmresearch

app = App(
    name="lmresearch",
    help=lmresearch.__doc__,
    version=lmresearch.__version__,
    default_parameter=Parameter(negative=()),
)

Trust = Annotated[
    tuple[str, ...], Parameter(help="A module outside lmresearch that the run may import.")
]


@app.command
def train(*overrides: str) -> None:
    """Train a model, or with -m a sweep: lmresearch train data=ptb model=lstm"""
    from lmresearch.cli.train import train

    train(list(overrides))


@app.command
def resume(run: Path, /, *overrides: str, trust: Trust = ()) -> None:
    """Finish a run, or fork it with other settings, such as a larger budget."""
    from lmresearch.cli.train import report

    resumed = lmresearch.resume(run, overrides, trust)
    report(resumed.result | {"folder": str(resumed.folder)})


@app.command
def leaderboard(*folders: Path) -> None:
    """Rank the runs under some folders, by default outputs."""
    from lmresearch.leaderboard.table import show

    show(list(folders) or [Path("outputs")])


@app.command
def evaluate(
    run: Path,
    file: str | None = None,
    /,
    *,
    json: bool = False,
    encoding: str = "utf-8",
    trust: Trust = (),
) -> None:
    """Score a file, or the run's test text, with the metrics of result.json."""
    from lmresearch.cli.train import metrics_line

    metrics = lmresearch.load(run, trust).evaluate(file, encoding)
    print(json_module.dumps(metrics, indent=2) if json else metrics_line(metrics))


@app.command
def export(
    run: Path, /, *, format: Literal["arpa", "tokenizer"], output: Path, trust: Trust = ()
) -> None:
    """Write a count model as an ARPA file, or the tokenizer as a Hugging Face tokenizer.json."""
    lmresearch.load(run, trust).export(format, output)
