"""The list of commands, and those that make or rank runs."""

from pathlib import Path
from typing import Any, Literal

from cyclopts import App, Parameter

import lmresearch
from lmresearch.cli import analysing, using
from lmresearch.cli.using import Encoding, Field, Trust
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.files import atomic
from lmresearch.support.machine import keep_freed_memory
lazy from lmresearch.cli import training
lazy from lmresearch.corpus.finding import find_files
lazy from lmresearch.leaderboard import rank, render
lazy from lmresearch.runs.folder import refuse_overwriting

app = App(
    name="lmresearch",
    help=lmresearch.__doc__,
    version=lmresearch.__version__,
    default_parameter=Parameter(negative=()),
)

SUFFIXES: dict[str, Any] = {".json": "json", ".csv": "csv", ".md": "markdown", ".html": "html"}
SUFFIXES |= {".htm": "html", ".markdown": "markdown"} | dict.fromkeys(["", ".txt", ".log"], "table")
NOT_TEXT = ".pdf", ".png", ".svg", ".jpg", ".xlsx", ".docx", ".gz"


@app.command
def train(*overrides: str) -> None:
    """Train a model, or with -m a sweep: lmresearch train data=ptb model=lstm"""
    training.train(list(overrides))


@app.command
def resume(run: Path, /, *overrides: str, trust: Trust = ()) -> None:
    """Finish a run, or fork it with other settings, such as a larger budget."""
    keep_freed_memory()
    resumed = lmresearch.resume(run, overrides, trust)
    training.report({**resumed.result, "folder": str(resumed.folder)})


@app.command
def leaderboard(
    *folders: Path,
    format: Literal["table", "json", "csv", "markdown", "html"] | None = None,
    output: Path | None = None,
    baseline: Path | None = None,
    evaluate: str | None = None,
    field: Field = None,
    encoding: Encoding = None,
    where: tuple[str, ...] = (),
    sort: str | None = None,
    descending: bool = False,
    trust: Trust = (),
) -> None:
    """Rank runs by validation bits per byte, on one board for each held-out text.

    Parameters
    ----------
    folders
        Where to look for runs. The default is outputs.
    format
        By default it follows the name of the output file, or is table.
    baseline
        The run that intervals are measured against, in place of the best.
    evaluate
        Rank all runs on this file.
    where
        Keep the runs that meet a condition, such as model=lstm or parameters<1e6.
    sort
        Order the rows by a column, a setting or a field of result.json.
    """
    suffix = output.suffix.lower() if output else ""
    if suffix not in SUFFIXES and (not format or suffix in NOT_TEXT):
        raise UserError(
            f"The leaderboard cannot be written as {suffix}. End the name in "
            f"{', '.join(filter(None, SUFFIXES))}, or give --format."
        )
    ranked = rank(
        folders or [Path("outputs")],
        baseline,
        evaluate,
        where,
        sort,
        descending,
        trust,
        field,
        encoding,
    )
    format = format or SUFFIXES[suffix]
    text = render(ranked, format)
    if format in ("json", "csv"):
        for run in ranked.unranked:
            note(f"Not ranked, {run.status}: {run.folder}")
    if output:
        inputs = [Path(str(file.path)) for file in find_files(evaluate, "", {})] if evaluate else []
        refuse_overwriting(output, ranked.folders, [*inputs, Path(evaluate or ".")])
        output.parent.mkdir(parents=True, exist_ok=True)
        with atomic(output) as draft:
            draft.write_text(text, "utf-8", errors="replace")
    else:
        print(text, end="")


@app.command
def mix(
    *runs: Path,
    cache: bool = False,
    dynamic: bool = False,
    output_dir: Path = Path("outputs"),
    name: str | None = None,
    trust: Trust = (),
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
    mixture = lmresearch.mix(runs, output_dir, name, cache=cache, dynamic=dynamic, trust=trust)
    training.report({**mixture.result, "folder": str(mixture.folder)})


@app.command
def check(*overrides: str, config_dir: str | None = None) -> None:
    """Train a model for a few steps, and test that it keeps the model contract."""
    training.check(list(overrides), config_dir)


for command in "evaluate", "score", "sample", "complete", "cloze", "correct", "export", "tokenize":
    app.command(getattr(using, command))
for command in "compare", "pairs", "inspect":
    app.command(getattr(analysing, command))
