"""Telling rows apart by their settings."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from lmresearch.leaderboard.selection import Row

IN_DEFAULT_NAME = "data", "tokenizer", "model"


def differing(rows: list[Row]) -> Callable[[Row], list[str]]:
    """For a row, the settings in which it differs from others of its kind, and its model's name.

    A winner also differs from the rows that it beat. Choices, such as the smoother, come first.
    """

    def kind(row: Row, key: str) -> tuple[str, ...]:
        group, dot, _ = key.partition(".")
        per_model = group in ("trainer", "optimizer")  # each model has its own defaults for these
        return (key, str(row["settings"].get(group)), row["model"] * per_model) if dot else (key,)

    values = defaultdict(set)
    for row in rows:
        for key in used_settings(row):
            values[kind(row, key)].add(repr(_in_effect(row, key)))

    def keys(row: Row) -> list[str]:
        always = {"model.name", *row.get("swept", ())}
        found = [k for k in used_settings(row) if k in always or len(values[kind(row, k)]) > 1]
        return sorted(found, key=lambda key: "." in key)

    return keys


def _in_effect(row: Row, key: str) -> Any:
    """A ceiling that the text does not reach is as good as none."""
    reached = {
        "tokenizer.vocab_size": row["vocab_size"],
        "tokenizer.fit_bytes": row["train_text"]["bytes"],
    }
    value = row["settings"][key]
    return None if key in reached and isinstance(value, int) and value > reached[key] else value


def short_labels(rows: list[Row]) -> list[str]:
    """Such as "lstm lr=0.01", for a legend or a paper's table."""
    keys = differing(rows)

    def label(row: Row) -> str:
        mine = [key for key in keys(row) if key != "model"]
        names = [key.rpartition(".")[2] for key in mine]
        words = [row["name"] if has_own_name(row) else row["model"]]
        for key, name in zip(mine, names, strict=True):
            value = spelled(row["settings"][key])
            words.append(
                f"{name if names.count(name) == 1 else key}={value}" if "." in key else value
            )
        return " ".join(words)

    return [*map(label, rows)]


def used_settings(row: Row) -> list[str]:
    return [key for key in row["settings"] if key not in row.get("unused_settings", ())]


def has_own_name(row: Row) -> bool:
    return row["name"] != "-".join(row[group] for group in IN_DEFAULT_NAME)


def spelled(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
