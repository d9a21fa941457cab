"""Boards as one HTML file that works offline."""

import html
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from jinja2 import Environment
from plotly.offline import get_plotlyjs

from lmresearch.leaderboard.boards import Board, Leaderboard
from lmresearch.leaderboard.columns import caption, columns, legend
from lmresearch.leaderboard.selection import Row
from lmresearch.runs.events import read_events
from lmresearch.support.files import strict_json

COLOURS = "#2563eb #ea580c #059669 #c026d3 #ca8a04 #0891b2 #dc2626 #7c3aed #65a30d #db2777"
OTHERS = "#94a3b8"  # of the rows past the last colour, which get no curve


def page(leaderboard: Leaderboard) -> str:
    template = Path(__file__).with_name("page.html").read_text("utf-8")
    boards = [
        {
            "title": board.title,
            "caption": caption(board),
            "columns": columns(board),
            "rows": board.rows,
            "legend": legend(board),
            "split": board.split,
            "points": _points(board),
        }
        for board in leaderboard.boards
    ]
    render = Environment(autoescape=True).from_string(template).render
    return render(boards=boards, unranked=leaderboard.unranked, plotly=get_plotlyjs())


def _points(board: Board) -> list[dict[str, Any]]:
    colours = dict(enumerate(COLOURS.split()))
    points = [
        {
            "rank": row["rank"],
            "name": html.escape(row["name"], quote=False),  # Plotly reads some tags in its labels
            "colour": colours.get(i, OTHERS),
            "score": row[board.split]["bits_per_byte"],
            "seconds": row["train_seconds"],
            "parameters": row["parameters"],
            "curve": _curve(row) if i in colours and board.split == "valid" else [],
        }
        for i, row in enumerate(board.rows)
    ]
    return strict_json(points)


def _curve(row: Row) -> list[tuple[float, float]]:
    """(tokens seen, validation bits per byte) of the first seed."""
    with suppress(OSError, DecodeError):
        if row.get("steps") and row["train_tokens"]:
            return [
                (event.step * row["train_tokens"] / row["steps"], value.simple_value)
                for event in read_events(Path(row["runs"][0]))
                for value in event.summary.value
                if value.tag == "valid/bits_per_byte"
            ]
    return []
