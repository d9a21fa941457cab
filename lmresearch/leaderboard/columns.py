"""What a board shows of each row, in every format that is a table."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from lmresearch.evaluation.metrics import Metric
from lmresearch.leaderboard.boards import Board
from lmresearch.leaderboard.flags import FLAGS
from lmresearch.leaderboard.labels import IN_DEFAULT_NAME, differing, has_own_name, spelled
from lmresearch.leaderboard.selection import ABSENT, DIFFERENCES, Row, column_metrics, lookup
from lmresearch.support.console import INCLUDES_ZERO, compact, interval_text


class Cell(NamedTuple):
    main: str
    value: Any  # to sort by
    detail: str = ""  # a spread or an interval

    @property
    def text(self) -> str:
        return f"{self.main} {self.detail}" if self.detail else self.main


class Column(NamedTuple):
    name: str  # as `--where` and `--sort` take it
    cell: Callable[[Row], Cell]
    is_number: bool = True
    split: str = ""  # the text that its figures are from, where the name does not say

    @property
    def heading(self) -> str:
        """For readers who have not typed the command."""
        name = {"flops": "FLOPs", "test_difference": "difference"}.get(self.name, self.name)
        return f"{self.split} {name}".strip()


def columns(board: Board) -> list[Column]:
    """Those that are blank in every row are left out."""
    shown = "test" if board.split == "valid" else board.split
    keys = differing(board.rows)

    def plain(key: str) -> Column:
        return Column(key, lambda row: _text(row[key]), is_number=False)

    def figure(name: str, style: Callable[[Any], str]) -> Column:
        def cell(row: Row) -> Cell:
            value = lookup(row, name)
            if value is None or value is ABSENT or (name == "flops" and not value):
                return Cell("", None)
            return Cell(style(value), value)

        return Column(name, cell)

    def score(split: str) -> Column:
        def cell(row: Row) -> Cell:
            value, spread = row[split]["bits_per_byte"], row[split]["spread"]
            if value is None:
                return Cell("inf", math.inf)
            return Cell(f"{value:.4f}", value, "" if spread is None else f"±{spread:.4f}")

        return Column(split, cell)

    def difference(key: str, split: str) -> Column:
        def cell(row: Row) -> Cell:
            if not (gap := row.get(key)):
                is_reference = row is board.reference and key in row
                return Cell("reference", 0) if is_reference else Cell("", None)
            return Cell(f"{gap['value']:+.4f}", gap["value"], interval_text(gap, 4))

        return Column(key, cell, split=split)

    def metric_column(metric: Metric) -> Column:
        def cell(row: Row) -> Cell:
            value = row[shown].get(metric.name, "")
            star = "*" * (metric.name == "perplexity" and "tokens" in row["flags"])
            if isinstance(value, int | float):
                return Cell(metric.format.format(value) + star, value)
            return Cell("inf" + star, math.inf) if value is None else Cell("", None)

        return Column(metric.column or "", cell, split=shown)

    def pairs(row: Row) -> Cell:
        if not (found := row.get("pairs")):
            return Cell("", None)
        spread = "" if found["spread"] is None else f"±{100 * found['spread']:.1f}"
        return Cell(f"{found['accuracy']:.1%}", found["accuracy"], spread)

    def settings(row: Row) -> Cell:
        in_name = () if has_own_name(row) else IN_DEFAULT_NAME
        return _text([f"{k}={spelled(row['settings'][k])}" for k in keys(row) if k not in in_name])

    every = [
        figure("rank", str),
        plain("name"),
        *map(score, dict.fromkeys([board.split, shown])),
        difference("difference", board.split),
        difference("test_difference", "test"),
        Column("pairs", pairs),
        figure("seeds", str),
        *map(metric_column, column_metrics(board.rows)),
        figure("parameters", compact),
        figure("context", str),
        figure("tokens", compact),
        figure("flops", compact),
        figure("seconds", _seconds),
        Column("flags", lambda row: _text([f for f in row["flags"] if f != "tokens"]), False),
        Column("parent", lambda row: _text((row.get("parent") or {}).get("run")), False),
        plain("author"),
        plain("tags"),
        Column("settings", settings, is_number=False),
    ]
    return [column for column in every if any(column.cell(row).text for row in board.rows)]


def caption(board: Board) -> str:
    size = board.rows[0][board.split]["bytes"]
    text = "validation text" if board.split == "valid" else "text"
    sentences = [f"Bits per byte, lower is better; ranked on {size:,} bytes of {text}."]
    if board.filters:
        sentences.append(f"Rows are chosen by {' '.join(board.filters)}.")
    if board.best_per:
        sentences.append(
            f"Each row is the best on validation for its {' and '.join(board.best_per)}."
        )
    return " ".join(sentences)


def legend(board: Board) -> list[tuple[str, str]]:
    """Each mark or column that needs a word, with its meaning."""
    notes, reference = [], board.reference
    gaps = [row[key] for row in board.rows for key in DIFFERENCES if row.get(key)]
    if gaps:
        of_text = " in validation bits per byte" * (board.split == "valid")
        source = f"from the reference row, {reference['rank']} ({reference['name']})"
        notes.append(("difference", f"{source}{of_text}, with a 95% interval"))
    if board.split == "valid":
        notes.append(("test", "on the test text, as are test_difference, perplexity and unknown"))
    if any(INCLUDES_ZERO in interval_text(gap, 0) for gap in gaps):
        notes.append((INCLUDES_ZERO, "the interval includes 0"))
    if any(row["seeds"] > 1 for row in board.rows):
        notes.append(("±", "the standard deviation over seeds"))
    if found := next(filter(None, (row.get("pairs") for row in board.rows)), None):
        notes.append(
            ("pairs", f"the accuracy on {found['pairs']:,} minimal pairs; higher is better")
        )
    return notes + [("*" if flag == "tokens" else flag, text) for flag, text in flag_legend(board)]


def flag_legend(board: Board) -> list[tuple[str, str]]:
    raised = {flag for row in board.rows for flag in row["flags"]}
    return [(flag, FLAGS[flag]) for flag in FLAGS if flag in raised]


def _text(value: str | list[str] | None) -> Cell:
    text = " ".join(value) if isinstance(value, list) else value or ""
    return Cell(text, text)


def _seconds(value: float) -> str:
    return f"{value:.1f}" if value >= 1 else f"{value:.3f}"
