"""A row's learning curve, from its seeds' TensorBoard events."""

import math
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from lmresearch.leaderboard.entries import Entry
from lmresearch.leaderboard.flags import Group
from lmresearch.runs.events import read_events

COSTS = "tokens", "seconds", "flops"
VALID_BITS, SPEED = "valid/bits_per_byte", "train/tokens_per_second"
SCALED = VALID_BITS, "valid/bits_per_token", "valid/perplexity"


class Point(NamedTuple):
    tokens: float
    seconds: float
    flops: float  # 0 in a run that has not stored them
    value: float
    spread: float = 0.0  # the standard deviation over seeds


def learning_curve(group: Group, tag: str = VALID_BITS) -> list[Point]:
    """The mean over the seeds of their first logged points, their second ones, and so on.

    A seed that stops early goes on counting, with the value of the model that it kept.
    """
    each = [curve for entry in group if len(curve := _curve(entry, tag))]
    if not each:
        return []
    costs = np.full((len(each), max(map(len, each)), 3), np.nan)
    values = np.empty(costs.shape[:2])
    for seed, curve in enumerate(each):
        costs[seed, : len(curve)], own = curve[:, :3], curve[:, 3]
        values[seed] = own.min() if tag in SCALED else own[-1]
        values[seed, : len(curve)] = own
    spent = np.maximum.accumulate(np.nanmean(costs, 0))
    spread = values.std(0, ddof=min(1, len(each) - 1))
    return [Point(*row) for row in np.column_stack([spent, values.mean(0), spread]).tolist()]


def is_scaled(entry: Entry, tag: str) -> bool:
    """Whether training validated on only the start of the text, which makes a curve an estimate."""
    seen = entry.result["settings"].get("trainer.validation_tokens")
    return tag in SCALED and isinstance(seen, int) and seen < entry.result["valid"]["tokens"]


def _curve(entry: Entry, tag: str) -> np.ndarray:
    """The costs and the value at each logged step, (points, 4)."""
    result: Any = entry.result
    logged = _scalars(entry) if result.get("steps") and result["train_tokens"] else {}
    if not (values := logged.get(tag)):
        return np.zeros((0, 4))
    steps, scale = np.array([*values]), 1.0
    if is_scaled(entry, tag) and (at_best := values.get(result.get("best_step"))):
        # Each model has its own start of the text, which may be easier or harder than the whole.
        scale = (result["valid"][tag.removeprefix("valid/")] or at_best) / at_best
    share = steps / result["steps"]
    return np.column_stack(
        [
            share * result["train_tokens"],
            _share_of_time(steps, logged.get(SPEED) or {result["steps"]: 1.0})
            * (result["train_seconds"] or 0),
            share * (result.get("train_flops") or 0),
            scale * np.array([*values.values()]),
        ]
    )


def _share_of_time(steps: np.ndarray, speeds: dict[int, float]) -> np.ndarray:
    """An event's own time would also count validation, and the pause before a run resumed."""
    ends = np.array([0, *speeds])
    elapsed = np.append(0, np.cumsum(np.diff(ends) / np.array([*speeds.values()]).clip(1e-9)))
    return np.interp(steps, ends, elapsed / elapsed[-1])


def _scalars(entry: Entry) -> dict[str, dict[int, float]]:
    """By tag and step, without the final scores that follow the last step."""
    found: dict[str, dict[int, float]] = defaultdict(dict)
    with suppress(OSError, DecodeError):
        for event in read_events(entry.folder):
            for value in event.summary.value:
                if 0 < event.step <= entry.result["steps"] and math.isfinite(value.simple_value):
                    found[value.tag][event.step] = value.simple_value
    return found
