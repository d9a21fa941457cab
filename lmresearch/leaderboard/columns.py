"""What a board shows of each row, in every format that is a table."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from lmresearch.evaluation.metrics import Metric
from lmresearch.leaderboard.boards import Board
from lmresearch.leaderboard.flags import FLAGS
from lmresearch.leaderboard.selection import Row, column_metrics


class Cell(NamedTuple):
    text: str
    value: Any  # to sort by, and for CSV


class Column(NamedTuple):
    name: str
    cell: Callable[[Row], Cell]
    is_number: bool = True


def columns(board: Board) -> list[Column]:
    """Those that are blank in every row are left out."""
    shown = "test" if board.split == "valid" else board.split
    keys = differing(board.rows)

    def plain(key: str) -> Column:
        return Column(key, lambda row: _text(row[key]), is_number=False)

    def figure(name: str, value: Callable[[Row], Any], style: Callable[[Any], str]) -> Column:
        return Column(
            name, lambda row: Cell("" if value(row) is None else style(value(row)), value(row))
        )

    def score(split: str) -> Column:
        def cell(row: Row) -> Cell:
            value, spread = row[split]["bits_per_byte"], row[split]["spread"]
            return Cell(_fixed(value, 4) + (f" ±{spread:.4f}" if spread is not None else ""), value)

        return Column(split, cell)

    def difference(row: Row) -> Cell:
        if not (gap := row["difference"]):
            return Cell("reference", 0) if row is board.reference else Cell("", None)
        return Cell("{value:+.4f} [{low:+.4f}, {high:+.4f}]".format(**gap), gap["value"])

    def metric_column(metric: Metric) -> Column:
        def cell(row: Row) -> Cell:
            value = row[shown].get(metric.name, "")
            text = metric.format.format(value) if isinstance(value, int | float) else ""
            starred = metric.name == "perplexity" and "tokens" in row["flags"]
            return Cell(("inf" if value is None else text) + "*" * starred, value if text else None)

        return Column(metric.column or "", cell)

    def settings(row: Row) -> Cell:
        named = row["name"] == "{data}-{tokenizer}-{model}".format(**row)
        mine = [key for key in keys(row) if not (named and key in ("data", "tokenizer", "model"))]
        return _text([f"{key}={spelled(row['settings'][key])}" for key in mine])

    every = [
        figure("rank", lambda row: row["rank"], str),
        plain("name"),
        *map(score, dict.fromkeys([board.split, shown])),
        Column("difference", difference),
        figure("seeds", lambda row: row["seeds"], str),
        *map(metric_column, column_metrics(board.rows)),
        figure("parameters", lambda row: row["parameters"], _compact),
        figure("context", lambda row: row["protocol"]["context_tokens"], str),
        figure("tokens", lambda row: row["train_tokens"], _compact),
        figure("seconds", lambda row: row["train_seconds"], "{:.1f}".format),
        Column("flags", lambda row: _text([f for f in row["flags"] if f != "tokens"]), False),
        Column("parent", lambda row: _text((row.get("parent") or {}).get("run")), False),
        plain("author"),
        plain("tags"),
        Column("settings", settings, is_number=False),
    ]
    return [column for column in every if any(column.cell(row).text for row in board.rows)]


def differing(rows: list[Row]) -> Callable[[Row], list[str]]:
    """For a row, the settings in which it differs from others of its kind, and its model's name."""

    def kind(row: Row, key: str) -> tuple[str, ...]:
        group, dot, _ = key.partition(".")
        per_model = group in ("trainer", "optimizer")  # each model has its own defaults for these
        return (key, str(row["settings"].get(group)), row["model"] * per_model) if dot else (key,)

    def used(row: Row) -> list[str]:
        return [key for key in row["settings"] if key not in row.get("unused_settings", ())]

    values = defaultdict(set)
    for row in rows:
        for key in used(row):
            values[kind(row, key)].add(repr(row["settings"][key]))
    return lambda row: [k for k in used(row) if len(values[kind(row, k)]) > 1 or k == "model.name"]


def caption(board: Board) -> str:
    size = board.rows[0][board.split]["bytes"]
    text = "validation text" if board.split == "valid" else "text"
    return f"Bits per byte, lower is better; ranked on {size:,} bytes of {text}."


def legend(board: Board) -> list[tuple[str, str]]:
    notes = []
    if any(row["difference"] for row in board.rows):
        reference = board.reference
        notes.append(
            ("difference", f"from the reference row, {reference['rank']}, with a 95% interval")
        )
    if any(row["seeds"] > 1 for row in board.rows):
        notes.append(("±", "the standard deviation over seeds"))
    raised = {flag for row in board.rows for flag in row["flags"]}
    return notes + [("*" if f == "tokens" else f, FLAGS[f]) for f in FLAGS if f in raised]


def spelled(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _text(value: str | list[str] | None) -> Cell:
    text = " ".join(value) if isinstance(value, list) else value or ""
    return Cell(text, text)


def _fixed(value: float | None, digits: int) -> str:
    return "inf" if value is None else f"{value:.{digits}f}"


def _compact(count: float) -> str:
    for size, unit in (1e9, "G"), (1e6, "M"), (1e3, "K"):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{unit}"
    return f"{count:.0f}"
