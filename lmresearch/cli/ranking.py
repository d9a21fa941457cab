"""The commands that show many runs: as a table, or as a figure."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from lmresearch.cli.using import Device, Encoding, Field, Trust
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.files import atomic
lazy from lmresearch.leaderboard import charts, plots, rank, render
lazy from lmresearch.leaderboard.selection import column_names
lazy from lmresearch.runs.protection import refuse_overwriting

SUFFIXES: dict[str, Any] = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}
SUFFIXES |= {".html": "html", ".htm": "html", ".markdown": "markdown"}
SUFFIXES |= dict.fromkeys(["", ".txt", ".log"], "table")
NOT_TEXT = ".pdf", ".png", ".svg", ".jpg", ".xlsx", ".docx", ".gz"

Baseline = Annotated[
    Path | None, Parameter(help="The run that differences are measured from, in place of the best.")
]
Evaluate = Annotated[str | None, Parameter(help="Score all runs on this file.")]
Where = Annotated[
    tuple[str, ...],
    Parameter(help="Keep the runs that meet a condition, such as model=lstm or parameters<1e6."),
]
TrainedOn = Annotated[
    Path | None, Parameter(help="Keep the runs that learnt from the same text as this run.")
]
BestPer = Annotated[
    tuple[str, ...],
    Parameter(help="For each value of this column or setting, keep the best on validation text."),
]
Pairs = Annotated[
    tuple[str, ...],
    Parameter(help="Add the column pairs: the accuracy on these minimal pairs, such as BLiMP's."),
]


def leaderboard(
    *folders: Path,
    format: Literal["table", "json", "csv", "markdown", "latex", "html"] | None = None,
    output: Path | None = None,
    baseline: Baseline = None,
    evaluate: Evaluate = None,
    field: Field = None,
    encoding: Encoding = None,
    where: Where = (),
    trained_on: TrainedOn = None,
    best_per: BestPer = (),
    pairs: Pairs = (),
    sort: str | None = None,
    descending: bool = False,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Rank runs by validation bits per byte, on one board for each held-out text.

    Parameters
    ----------
    folders
        Where to look for runs. The default is outputs.
    format
        By default it follows the name of the output file, or is table.
    sort
        Order the rows by a column, a setting or a field of result.json.
    """
    suffix = output.suffix.lower() if output else ""
    if suffix not in SUFFIXES and (not format or suffix in NOT_TEXT):
        raise UserError(
            f"The leaderboard cannot be written as {suffix}. End the name in "
            f"{', '.join(filter(None, SUFFIXES))}, or give --format. lmresearch plot draws figures."
        )
    ranked = rank(
        folders or ["outputs"],
        baseline=baseline,
        evaluate=evaluate,
        where=where,
        sort=sort,
        descending=descending,
        trust=trust,
        device=device,
        field=field,
        encoding=encoding,
        best_per=best_per,
        trained_on=trained_on,
        pairs=pairs,
    )
    format = format or SUFFIXES[suffix]
    text = render(ranked, format)
    if format in ("json", "csv", "latex"):
        for run in ranked.unranked:
            note(f"Not ranked, {run.status}: {run.folder}")
    if output or format in ("json", "csv", "latex"):  # where the notes are not seen at once
        notes = [*board.notes for board in ranked.boards]
        for line in notes if ranked.boards else [ranked.why_empty]:
            note(f"Note: {line}")
    if output:
        refuse_overwriting(output, ranked.folders, filter(None, [evaluate, *pairs]))
        output.parent.mkdir(parents=True, exist_ok=True)
        with atomic(output) as draft:
            draft.write_text(text, "utf-8", errors="replace")
    else:
        print(text, end="")


def plot(
    *folders: Path,
    x: str,
    y: str | None = None,
    by: tuple[str, ...] = (),
    output: Path,
    where: Where = (),
    trained_on: TrainedOn = None,
    best_per: BestPer = (),
    baseline: Baseline = None,
    evaluate: Evaluate = None,
    field: Field = None,
    encoding: Encoding = None,
    pairs: Pairs = (),
    x_scale: Literal["auto", "linear", "log"] = "auto",
    y_scale: Literal["auto", "linear", "log"] = "auto",
    x_label: str | None = None,
    y_label: str | None = None,
    width: float = 3.4,
    height: float = 2.3,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Draw a column against a setting, or learning curves, with the spread over seeds.

    Parameters
    ----------
    folders
        Where to look for runs. The default is outputs.
    x
        A setting or a column. tokens, seconds and flops give learning curves; for one point a
        row, write train_tokens, train_seconds or train_flops.
    y
        A column. The default is valid, the validation bits per byte.
    by
        A series for each value of this setting or column.
    output
        A .pdf, .svg or .png file.
    width
        Of the area inside the axes, in inches.
    height
        Likewise.
    """
    charts.require_image_name(output)
    ranked = rank(
        folders or ["outputs"],
        baseline=baseline,
        evaluate=evaluate,
        where=where,
        trust=trust,
        device=device,
        field=field,
        encoding=encoding,
        trained_on=trained_on,
        pairs=pairs,
        best_per=best_per,
        pool_seeds="seed" not in [x, *column_names(by)],
    )
    for run in ranked.unranked:
        note(f"Not drawn, {run.status}: {run.folder}")
    plots.plot(
        ranked,
        x,
        y,
        by,
        output,
        x_scale=x_scale,
        y_scale=y_scale,
        x_label=x_label,
        y_label=y_label,
        width=width,
        height=height,
    )
