"""Filtering and sorting by a column, a setting or any field of a result."""

import operator
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lmresearch.evaluation.metrics import METRICS, Metric, user_metric
from lmresearch.support.errors import UserError

ALIASES = {
    "valid": "valid.bits_per_byte",
    "test": "test.bits_per_byte",
    "evaluated": "evaluated.bits_per_byte",
    "context": "protocol.context_tokens",
    "tokens": "train_tokens",
    "seconds": "train_seconds",
    "flops": "train_flops",
    "difference": "difference.value",
    "test_difference": "test_difference.value",
    "pairs": "pairs.accuracy",
}
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
ABSENT = sentinel("ABSENT")

Row = dict[str, Any]


def listed(values: Any) -> list[Any]:
    """One name or path stands for a list of it."""
    return [values] if isinstance(values, str | Path) else [*values]


def column_names(columns: Sequence[str]) -> list[str]:
    """Each may hold several, with commas between them."""
    return [name.strip() for text in listed(columns) for name in text.split(",")]


def column_metrics(rows: Sequence[Row]) -> list[Metric]:
    """The metrics that have a column, the users' own among them."""
    theirs = dict.fromkeys(*row.get("user_metrics", ()) for row in rows)
    return [*(metric for metric in METRICS if metric.column), *map(user_metric, theirs)]


def lookup(row: Row, key: str) -> Any:
    if key in row["settings"]:
        return row["settings"][key]
    shown = "evaluated" if "evaluated" in row else "test"
    metrics = {metric.column: f"{shown}.{metric.name}" for metric in column_metrics([row])}
    value: Any = row
    for part in (metrics | ALIASES).get(key, key).split("."):
        value = value.get(part, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def require_key(rows: Sequence[Row], key: str) -> None:
    if rows and all(lookup(row, key) is ABSENT for row in rows):
        if key == "pairs":
            raise UserError("The column pairs needs --pairs PATH.")
        raise UserError(
            f"No run has {key}. Name a column, such as test or parameters, or a setting, "
            "such as model.order."
        )


def condition(text: str, rows: Sequence[Row]) -> Callable[[Row], bool]:
    """`KEY=VALUE`, or with another comparison. A list, such as the tags, equals each member."""
    if not (parsed := re.fullmatch(rf"([\w.]+)\s*({'|'.join(COMPARISONS)})(.*)", text, re.S)):
        raise UserError(f"--where {text} is not a condition such as model=lstm or seconds<60.")
    key, sign, wanted = parsed[1], parsed[2], _comparable(parsed[3].strip())
    require_key(rows, key)

    def holds(row: Row) -> bool:
        value = lookup(row, key)
        members = [*map(_comparable, value if isinstance(value, list) else [value])]
        if sign == "!=":
            return wanted not in members
        return any(m[0] == wanted[0] and COMPARISONS[sign](m, wanted) for m in members)

    return holds


def ordered(rows: list[Row], key: str, descending: bool) -> list[Row]:
    """Rows without a value come last."""
    rows = sorted(rows, key=lambda row: _comparable(lookup(row, key)), reverse=descending)
    return sorted(rows, key=lambda row: lookup(row, key) in (None, ABSENT))


def _comparable(value: Any) -> tuple[int, Any]:
    if isinstance(value, bool) or value is None or value is ABSENT:
        return 1, str(value).lower() if isinstance(value, bool) else "null"
    try:
        return 0, float(value)
    except TypeError, ValueError, OverflowError:
        return 1, str(value)
