"""Boards as text. Whatever users wrote stays text, in each format's own way."""

import csv
import io
import json
import re
from itertools import chain
from typing import Any, Literal, get_args

from lmresearch.leaderboard.boards import Board, Leaderboard
from lmresearch.leaderboard.columns import caption, columns, legend
from lmresearch.leaderboard.labels import differing, spelled
from lmresearch.leaderboard.latex import latex
from lmresearch.leaderboard.selection import ABSENT, column_metrics, lookup
from lmresearch.support.console import aligned, one_line
from lmresearch.support.errors import UserError
from lmresearch.support.files import strict_json
lazy from lmresearch.leaderboard.page import page

Format = Literal["table", "json", "csv", "markdown", "latex", "html"]

CSV_FIELDS = """board rank name author tags data tokenizer model valid.bits_per_byte valid.spread
test.bits_per_byte test.spread evaluated.bits_per_byte difference.value difference.low
difference.high seeds {metrics} parameters protocol.context_tokens
train_tokens train_seconds flags parent.run runs train_flops test.low test.high
test_difference.value test_difference.low test_difference.high pairs.accuracy pairs.spread"""


def render(leaderboard: Leaderboard, format: Format) -> str:
    if format not in get_args(Format):
        raise UserError(f"{format} is not a format. Name one of: {', '.join(get_args(Format))}.")
    rows = [row for board in leaderboard.boards for row in board.rows]
    if format == "json":
        return json.dumps(strict_json(rows), indent=2) + "\n"
    if format == "csv":
        return _csv(rows)
    if format == "latex":
        return latex(leaderboard)
    if format == "html":
        return page(leaderboard)
    draw, safe = (_markdown, _escaped) if format == "markdown" else (_table, one_line)
    parts = [*map(draw, leaderboard.boards)] or [safe(leaderboard.why_empty)]
    if leaderboard.unranked:
        lines = [safe(f"{run.status}: {run.folder} {run.reason}") for run in leaderboard.unranked]
        parts += ["Not ranked", "\n".join(f"- {line.rstrip()}" for line in lines)]
    return "\n\n".join(parts) + "\n"


def _table(board: Board) -> str:
    shown = columns(board)
    cells = [[column.cell(row).text for column in shown] for row in board.rows]
    table = aligned([[column.name for column in shown], *cells], [c.is_number for c in shown])
    meanings = "\n".join(one_line(f"  {mark}: {meaning}") for mark, meaning in legend(board))
    notes = "\n".join(map(one_line, board.notes))
    parts = f"{one_line(board.title)}. {one_line(caption(board))}", table, meanings, notes
    return "\n\n".join(filter(None, parts))


def _markdown(board: Board) -> str:
    shown = columns(board)
    table = [[c.name for c in shown], ["--:" if c.is_number else ":--" for c in shown]]
    for row in board.rows:
        table.append(
            [
                c.cell(row).text.replace("*", "\\*") if c.is_number else _escaped(c.cell(row).text)
                for c in shown
            ]
        )
    lines = ["| " + " | ".join(cells) + " |" for cells in table]
    notes = [f"- `{mark}`: {_escaped(meaning)}" for mark, meaning in legend(board)]
    notes += [f"- {_escaped(text)}" for text in board.notes]
    return "\n".join(
        [f"## {_escaped(board.title)}", "", _escaped(caption(board)), "", *lines, "", *notes]
    ).rstrip()


def _csv(rows: list[dict[str, Any]]) -> str:
    def cell(value: Any) -> Any:
        if value is ABSENT or value is None or type(value) in (int, float):
            return None if value is ABSENT else value
        text = one_line(
            " ".join(map(spelled, value)) if isinstance(value, list) else spelled(value)
        )
        return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + text  # not a formula

    splits = "test", "evaluated"
    metrics = " ".join(f"{split}.{m.name}" for split in splits for m in column_metrics(rows))
    wanted = CSV_FIELDS.format(metrics=metrics).split()
    keys = [k for k in wanted if any(lookup(row, k) is not ABSENT for row in rows)]
    keys = [*dict.fromkeys(chain(keys, *map(differing(rows), rows)))]
    table = [keys, *([lookup(row, key) for key in keys] for row in rows)]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        map(cell, line) for line in table
    )
    return text.getvalue()


def _escaped(text: str) -> str:
    text = re.sub(r"[\\`*\[\]|~$#!]|(?<!\w)_|_(?!\w)|:(?=//)", r"\\\g<0>", one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
