"""What a figure shows: for each series, its points and their spread over seeds."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lmresearch.analysis.fairness import imbalance
from lmresearch.corpus.finding import some_of
from lmresearch.leaderboard.boards import Board, Leaderboard
from lmresearch.leaderboard.curves import COSTS, Point, is_scaled, learning_curve
from lmresearch.leaderboard.flags import FLAGS
from lmresearch.leaderboard.labels import short_labels, spelled
from lmresearch.leaderboard.rows import pooled, pooled_pairs, validation_bits
from lmresearch.leaderboard.selection import ABSENT, ALIASES, DIFFERENCES, Row, lookup, require_key
from lmresearch.support.errors import UserError
from lmresearch.support.lists import grouped


class Mark(NamedTuple):
    series: str
    x: Any  # ABSENT for a level line, as of an n-gram among learning curves
    y: float
    low: float
    high: float


class Member(NamedTuple):
    board: Board
    row: Row
    series: str


@dataclass
class Drawing:
    marks: list[Mark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on what the picture does not show
    are_curves: bool = False


def drawing(leaderboard: Leaderboard, x: str, y: str, by: Sequence[str]) -> Drawing:
    """Where several rows would share a place, the best on validation text takes it."""
    if not leaderboard.boards:
        raise UserError(leaderboard.why_empty)
    tag = ALIASES.get(y, y).replace(".", "/", 1)
    found = Drawing(are_curves=x in COSTS and tag.startswith(("valid/", "train/")))
    is_logged_only = found.are_curves and tag.startswith("train/")
    for key in x, *by, *(() if is_logged_only else [y]):
        require_key([*board.rows for board in leaderboard.boards], key)

    if "seed" in (x, *by) and any(r["seeds"] > 1 for b in leaderboard.boards for r in b.rows):
        raise UserError("These rows are means over seeds. Rank them with pool_seeds=False.")

    members = _members(leaderboard.boards, by, is_row_by_row=found.are_curves and not by)
    places = grouped(members, lambda m: (m.series, found.are_curves or repr(_value(m.row, x))))
    best = [min(place, key=lambda member: validation_bits(member.row)) for place in places]
    each = [_marks(member, x, y, tag if found.are_curves else None) for member in best]
    if not (placed := {m.series for marks in each for m in marks if m.x is not ABSENT}):
        raise UserError(f"No run has both {x} and a finite number under {y}.")
    # A level line among the points of its own series would only confuse. Ungrouped, one will do.
    levels = [m for marks in each for m in marks if m.x is ABSENT and m.series not in placed]
    levels = levels if by else levels[:1]
    each = [[m for m in marks if m.x is not ABSENT or m in levels] for marks in each]
    found.marks = [*marks for marks in each]

    drawn = [member for member, marks in zip(best, each, strict=True) if marks]
    beaten = sum(len(place) - 1 for place, marks in zip(places, each, strict=True) if marks)
    if beaten:
        found.notes.append(
            f"Where rows share a place, the best on validation is drawn. That leaves out "
            f"{beaten} of {len(members)}; --by or --where tells them apart."
        )
    if missing := len(members) - len(drawn) - beaten:
        lacking = "a curve" if found.are_curves else x
        found.notes.append(
            f"{missing} of the rows lack {lacking} or a finite {y}, and are not drawn."
        )
    if found.are_curves and any(is_scaled(m.board.seeds_of(m.row)[0], tag) for m in drawn):
        found.notes.append(
            "Training validated on the start of the text only, so each curve is scaled to meet "
            "its run's score on the whole text. For exact curves, raise trainer.validation_tokens."
        )
    found.notes += _caveats(drawn, f"{x} {y}")
    return found


def _caveats(drawn: list[Member], axes: str) -> list[str]:
    """What the board would say of these rows, as far as it bears on the figure."""
    ignored = {"one-seed", "fitted", "zeros"}
    ignored |= {"tokens"} if not re.search("perplexity|per_token", axes) else set()
    ignored |= {"hardware"} if "seconds" not in axes else set()
    notes = imbalance([member.row for member in drawn])
    for flag in (flag for flag in FLAGS if flag not in ignored):
        if flagged := [m for m in drawn if flag in m.row["flags"]]:
            labels = dict.fromkeys(m.series or m.row["name"] for m in flagged)
            names = some_of([f"({label})" if ", " in label else label for label in labels])
            notes.append(f"{names}: {FLAGS[flag]}.")
    return notes


def _members(boards: list[Board], by: Sequence[str], is_row_by_row: bool) -> list[Member]:
    """No series spans two boards, since scores on different texts do not compare."""
    members, titles = [], Counter[str]()
    for board in boards:
        titles[board.title] += 1
        title = board.title + f" ({titles[board.title]})" * (titles[board.title] > 1)
        labels = short_labels(board.rows)
        repeats = Counter(labels)
        for row, label in zip(board.rows, labels, strict=True):
            parts = [title] if len(boards) > 1 else []
            if is_row_by_row:
                parts.append(label + f" (rank {row['rank']})" * (repeats[label] > 1))
            elif by:
                values = [v for key in by if (v := _value(row, key)) is not ABSENT]
                parts += [spelled(v) for v in values or [f"none ({row['model']})"] if parts != [v]]
            members.append(Member(board, row, ", ".join(parts)))
    return members


def _value(row: Row, key: str) -> Any:
    value = ABSENT if key in row.get("unused_settings", ()) else lookup(row, key)
    return ABSENT if value is None and key not in row["settings"] else value  # null is a setting


def _marks(member: Member, x: str, y: str, tag: str | None) -> list[Mark]:
    board, row, series = member
    curve: list[Point] = learning_curve(board.seeds_of(row), tag) if tag else []
    if points := [point for point in curve if getattr(point, x)]:
        return [
            Mark(series, getattr(p, x), p.value, p.value - p.spread, p.value + p.spread)
            for p in points
        ]
    value = 0 if row is board.reference and y in DIFFERENCES else _value(row, y)
    if type(value) not in (int, float):
        return []
    low, high = _spread(member, y, value)
    return [Mark(series, ABSENT if tag else _value(row, x), value, low, high)]


def _spread(member: Member, y: str, value: float) -> tuple[float, float]:
    """One standard deviation over the seeds to each side. A difference has its 95% interval."""
    if y in DIFFERENCES:
        gap = member.row[y] or {"low": 0, "high": 0}
        return gap["low"], gap["high"]
    seeds = [
        pooled([seed]) | {"pairs": pooled_pairs([seed])}
        for seed in member.board.seeds_of(member.row)
    ]
    values = [v for seed in seeds if type(v := lookup(seed, y)) in (int, float)]
    spread = statistics.stdev(values) if len(values) > 1 else 0
    return value - spread, value + spread
