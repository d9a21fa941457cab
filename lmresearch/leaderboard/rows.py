"""A row: the seeds of one configuration, pooled."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from lmresearch.evaluation.metrics import perplexity
from lmresearch.leaderboard.entries import Entry
from lmresearch.leaderboard.flags import Group
from lmresearch.leaderboard.selection import ABSENT, Row
from lmresearch.support.files import strict_json
from lmresearch.support.lists import grouped


def seed_groups(entries: list[Entry]) -> list[Group]:
    """One author's seeds of one configuration. A seed that was run again starts another row."""
    repeats: Counter[Hashable] = Counter()

    def row(entry: Entry) -> Hashable:
        configuration = entry.result["identity"]["group"], entry.result["author"]
        repeats[run := (configuration, entry.result["identity"]["settings"])] += 1
        return configuration, repeats[run]

    return grouped(sorted(entries, key=lambda entry: entry.result["seed"]), row)


def pooled(group: Group) -> Row:
    """The first seed's result, with the mean over seeds of whatever varies."""
    results = [dict[str, Any](entry.result) for entry in group]
    row: Row = _means(results) | {"seed": results[0]["seed"], "seeds": len(group)}
    row["runs"] = [str(entry.folder) for entry in group]
    row["tags"] = [*dict.fromkeys(*result["tags"] for result in results)]
    row["user_metrics"] = [*dict.fromkeys(*result.get("user_metrics", ()) for result in results)]
    for split in group[0].metrics:
        each = [entry.metrics[split] for entry in group]
        row[split] = _means(each) | {"spread": None}
        if len(group) > 1:
            bits_per_token = or_infinity(row[split]["bits_per_token"])
            row[split]["perplexity"] = strict_json(perplexity(bits_per_token))
            if row[split]["bits_per_byte"] is not None:
                row[split]["spread"] = float(np.std([m["bits_per_byte"] for m in each], ddof=1))
    return row


def pooled_pairs(group: Group) -> dict[str, Any] | None:
    """The mean accuracy over the seeds, overall and for each group of pairs."""
    each: list[Any] = [entry.pairs for entry in group]
    if not all(each):
        return None
    overall = [found["accuracy"] for found in each]
    return {
        "accuracy": fmean(overall),
        "spread": float(np.std(overall, ddof=1)) if len(each) > 1 else None,
        "pairs": each[0]["pairs"],
        "groups": {
            name: fmean(found["groups"][name]["accuracy"] for found in each)
            for name in each[0]["groups"]
        },
    }


def validation_bits(row: Row) -> float:
    return or_infinity(row["valid"]["bits_per_byte"])


def _means(each: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The first one's fields. A number that differs is their mean, if all of them have it."""
    means = {}
    for key, first in each[0].items():
        values = [fields.get(key, ABSENT) for fields in each]
        if all(value == first for value in values) or not any(map(_is_number, values)):
            means[key] = first
        elif ABSENT not in values:
            means[key] = fmean(values) if all(map(_is_number, values)) else None
    return means


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def or_infinity(value: float | None) -> float:
    return math.inf if value is None or math.isnan(value) else value
