"""Boards as one HTML file that works offline."""

import shlex
from pathlib import Path
from typing import Any

from jinja2 import Environment

from lmresearch.leaderboard import charts
from lmresearch.leaderboard.boards import Board, Leaderboard
from lmresearch.leaderboard.columns import caption, columns, legend
from lmresearch.leaderboard.curves import COSTS, VALID_BITS, is_scaled, learning_curve
from lmresearch.leaderboard.labels import short_labels, spelled, used_settings
from lmresearch.leaderboard.selection import Row
from lmresearch.support.console import one_line
from lmresearch.support.files import strict_json

FONT_SIZE = 12
MOST_CURVE_POINTS = 100


def page(leaderboard: Leaderboard) -> str:
    def source(suffix: str) -> str:
        return Path(__file__).with_suffix(suffix).read_text("utf-8")

    look = {
        "theme": charts.theme(FONT_SIZE),
        "titles": charts.TITLES,
        "labels": charts.LABELS,
        "logRatio": charts.LOG_RATIO,
    }
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["one_line"] = one_line
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(source(".html")).render(
        leaderboard=leaderboard,
        boards=[*map(_board, leaderboard.boards)],
        look=look,
        style=source(".css"),
        scripts=[charts.browser_script(), source(".charts.js"), source(".js")]
        if leaderboard.boards
        else [],
    )


def _board(board: Board) -> dict[str, Any]:
    every = {column.name: column for column in columns(board)}
    labels = short_labels(board.rows)
    records = [_record(board, row, label) for row, label in zip(board.rows, labels, strict=True)]
    with_curves = [record for record in records if record["curve"]]
    others = [record for record in records if not record["curve"]]
    for group in with_curves, others:  # curves cross, so they most need colours of their own
        for i, record in enumerate(sorted(group, key=lambda record: record["rank"])):
            record["colour"] = charts.COLOURS[i % len(charts.COLOURS)]
    return {
        "board": board,
        "caption": caption(board),
        "legend": legend(board),
        "figures": [c for c in every.values() if c.is_number and c.name != "rank"],
        "texts": {name: column for name, column in every.items() if not column.is_number},
        "records": strict_json(records),
        "costs": [key for key in COSTS if any(r[key] for r in with_curves)],
        "axes": [
            key
            for key in ("seconds", "parameters", "flops", "tokens", "rank")
            if any(r[key] for r in records)
        ],
        "has_scaled_curves": any(
            is_scaled(board.seeds_of(row)[0], VALID_BITS) for row in board.rows
        ),
    }


def _record(board: Board, row: Row, label: str) -> dict[str, Any]:
    """What the page's scripts know of a row."""
    settings = {key: one_line(spelled(row["settings"][key])) for key in used_settings(row)}
    if row.get("is_seeded"):
        settings["seed"] = ",".join(str(seed.result["seed"]) for seed in board.seeds_of(row))
    curve = learning_curve(board.seeds_of(row)) if board.split == "valid" else []
    every = -(-len(curve) // MOST_CURVE_POINTS) or 1
    return {
        "rank": row["rank"],
        "label": one_line(label),
        "folders": [*map(one_line, row["runs"])],
        "quotedFolder": shlex.quote(one_line(row["runs"][0])),
        "settings": settings,
        "overrides": "-m " * ("," in settings.get("seed", ""))
        + shlex.join(f"{k}={v}" for k, v in settings.items()),
        "isRecipe": not (row.get("parent") or "parts" in row),
        "score": row[board.split]["bits_per_byte"],
        "parameters": row["parameters"],
        **{key: row.get(f"train_{key}") for key in COSTS},
        "curve": [point._asdict() for point in curve[::-every][::-1]],  # the last one stays
    }
