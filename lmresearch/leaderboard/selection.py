"""Filtering and sorting by a column, a setting or any field of a result."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lmresearch.evaluation.metrics import METRICS, Metric, user_metric
from lmresearch.support.errors import UserError
from lmresearch.support.lists import listed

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
DIFFERENCES = "difference", "test_difference"
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
# A number as the table shows it: 1.5M, 5.8% or 1,000.
AS_SHOWN = r"(\d{1,3}(?:,\d{3})+|[\d.]+)([kKMGTPE%]?)"
POWERS = {"%": -2, "": 0, "K": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
HINTS = {
    "pairs": "That column needs --pairs PATH.",
    **dict.fromkeys(["flops", "train_flops"], "Only networks have them, and 0.1.0 stored none."),
}
ABSENT = sentinel("ABSENT")

Row = dict[str, Any]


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
    if not rows or any(lookup(row, key) is not ABSENT for row in rows):
        return
    near = sorted({name for row in rows for name in row["settings"] if name.endswith(f".{key}")})
    hint = "Name a column, such as test or parameters, or a setting, such as model.order."
    if key in HINTS or near:
        hint = HINTS.get(key) or f"Did you mean {' or '.join(near)}?"
    raise UserError(f"No run has {key}. {hint}")


class Condition(NamedTuple):
    """`KEY=VALUE`, or with another comparison. A list, such as the tags, equals each member."""

    key: str
    sign: str
    value: str

    @classmethod
    def of(cls, text: str) -> Condition:
        if not (parsed := re.fullmatch(rf"([\w.]+)\s*({'|'.join(COMPARISONS)})(.*)", text, re.S)):
            raise UserError(f"--where {text} is not a condition such as model=lstm or seconds<60.")
        return cls(parsed[1], parsed[2], parsed[3].strip())

    def holds(self, row: Row) -> bool:
        value, wanted = lookup(row, self.key), _comparable(self.value)
        members = [*map(_comparable, value if isinstance(value, list) else [value])]
        if self.sign == "!=":
            return wanted not in members
        if self.sign != "=" and (value is None or value is ABSENT):
            return False
        return any(m[0] == wanted[0] and COMPARISONS[self.sign](m, wanted) for m in members)

    def require_comparable(self, rows: Sequence[Row]) -> None:
        is_ordering, is_text = self.sign not in ("=", "!="), _comparable(self.value)[0]
        if (
            is_ordering
            and is_text
            and any(type(lookup(row, self.key)) in (int, float) for row in rows)
        ):
            raise UserError(f"{self.key} is a number, and {self.value} is not one such as 1.5M.")


def ordered(rows: list[Row], key: str, descending: bool) -> list[Row]:
    """Rows without a value come last."""
    rows = sorted(rows, key=lambda row: _comparable(lookup(row, key)), reverse=descending)
    return sorted(rows, key=lambda row: lookup(row, key) in (None, ABSENT))


def _comparable(value: Any) -> tuple[int, Any]:
    if isinstance(value, bool) or value is None or value is ABSENT:
        return 1, str(value).lower() if isinstance(value, bool) else "null"
    try:
        if isinstance(value, str) and (shown := re.fullmatch(AS_SHOWN, value)):
            return 0, float(f"{shown[1].replace(',', '')}e{POWERS[shown[2].upper()]}")
        return 0, float(value)
    except TypeError, ValueError, OverflowError:
        return 1, str(value)
