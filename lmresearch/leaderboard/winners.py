"""The best row of each group, and whether the sweep that found it went far enough."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from lmresearch.leaderboard.rows import validation_bits
from lmresearch.leaderboard.selection import Row, lookup
from lmresearch.support.lists import grouped

HIGHEST = {"data.train_fraction": 1}  # beyond which no sweep can go


def winners(rows: list[Row], columns: Sequence[str], tried: Sequence[Any]) -> list[Row]:
    """Each with `swept`: by setting, the values that its model has among all that was `tried`."""

    def values(row: Row) -> list[str]:
        return [repr(lookup(row, column)) for column in columns]

    def group(row: Row) -> Hashable:
        return row["valid"]["text_sha256"], *values(row)  # only one text's scores compare

    by_values = defaultdict(list)
    for run in filter(_has_settings, tried):
        by_values[_texts(run), *values(run)].append(run["settings"])
    best = [min(members, key=validation_bits) for members in grouped(rows, group)]
    return [row | {"swept": _swept(row, by_values[_texts(row), *values(row)])} for row in best]


def _has_settings(run: Mapping[str, Any]) -> bool:
    return isinstance(run.get("settings"), dict) and isinstance(run.get("identity"), dict)


def _texts(run: Mapping[str, Any]) -> str:
    return str(run["identity"].get("texts"))


def _swept(best: Row, tried: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Another model, tokenizer or optimizer has its own defaults, which are no sweep."""
    settings, swept = best["settings"], {}
    for key in settings:
        group, dot, _ = key.partition(".")
        shared = {group, "model", "tokenizer", "optimizer"} if dot else ()
        alike = (other for other in tried if all(other.get(g) == settings.get(g) for g in shared))
        values = {repr(other[key]): other[key] for other in alike if key in other}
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
        elif value == numbers[-1] and value != HIGHEST.get(key) and None not in values:  # no limit
            edge, beyond = "highest", "higher"
        else:
            continue
        notes.append(
            f"Row {row['rank']} ({row['model']}) is at the edge of its sweep: {key}={value:g} is "
            f"the {edge} value tried, and a {beyond} one may be better."
        )
    return notes
