"""The best row of each group, and whether the sweep that found it went far enough."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from lmresearch.leaderboard.rows import grouped, validation_bits
from lmresearch.leaderboard.selection import ABSENT, Row, lookup
from lmresearch.support.job import GROUPS

HIGHEST = {"data.train_fraction": 1}  # beyond which no sweep can go


def winners(rows: list[Row], columns: Sequence[str], diverged: Sequence[Any]) -> list[Row]:
    """Each with `swept`: by setting, the values that its kind of model was tried with.

    A run that `diverged` was tried too.
    """

    def values(row: Row) -> list[str]:
        return [repr(lookup(row, column)) for column in columns]

    def group(row: Row) -> Hashable:
        return row["valid"]["text_sha256"], *values(row)  # only one text's scores compare

    found = []
    for members in grouped(rows, group):
        best = min(members, key=validation_bits)
        lost = [
            run for run in diverged if _has_same_texts(run, best) and values(run) == values(best)
        ]
        found.append(best | {"swept": _swept(best, [*members, *lost])})
    return found


def _has_same_texts(run: Mapping[str, Any], row: Row) -> bool:
    is_whole = isinstance(run.get("settings"), dict) and isinstance(run.get("identity"), dict)
    return is_whole and run["identity"].get("texts") == row["identity"]["texts"]


def _swept(best: Row, tried: list[Row]) -> dict[str, list[Any]]:
    """Another model or smoother has its own defaults, which are no sweep of the winner's."""
    settings, every = best["settings"], [row["settings"] for row in tried]
    alike = [other for other in every if all(other.get(g) == settings.get(g) for g in GROUPS)]
    swept = {}
    for key in settings:
        others = (other.get(key, ABSENT) for other in (every if key in GROUPS else alike))
        values = {repr(value): value for value in others if value is not ABSENT}
        if len(values) > 1 and key not in best.get("unused_settings", ()):
            swept[key] = [*values.values()]
    return swept


def edge_notes(row: Row) -> list[str]:
    """A sentence for each number of a winner's that is the lowest or the highest that was tried."""
    notes = []
    for key, values in row.get("swept", {}).items():
        value, numbers = row["settings"][key], sorted(v for v in values if type(v) in (int, float))
        if type(value) not in (int, float) or len(numbers) < 2:
            continue
        can_fall = value > (1 if isinstance(value, int) else 0)
        if value == numbers[0] and can_fall:
            edge, beyond = "lowest", "lower"
        elif value == numbers[-1] and value != HIGHEST.get(key):
            edge, beyond = "highest", "higher"
        else:
            continue
        notes.append(
            f"Row {row['rank']} ({row['name']}) is at the edge of its sweep: {key}={value:g} is "
            f"the {edge} value tried, and a {beyond} one may be better."
        )
    return notes
