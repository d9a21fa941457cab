"""From runs to boards: one for each held-out text, with a row for each configuration."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from lmresearch.evaluation.metrics import perplexity
from lmresearch.leaderboard import selection
from lmresearch.leaderboard.entries import Entry, Unranked, collect, rescore
from lmresearch.leaderboard.flags import Group, flags_of, has_parents_weights
from lmresearch.leaderboard.selection import Row
from lmresearch.evaluation.bootstrap import interval, resampled
from lmresearch.runs.folder import read_result
from lmresearch.runs.result import Result
from lmresearch.support.errors import UserError
from lmresearch.support.files import strict_json

ROUNDING = 1e-6  # bits per byte, by which a fork with its parent's weights is ranked behind it


@dataclass
class Board:
    title: str
    split: str  # that the rows are ranked by
    rows: list[Row]
    reference: Row  # the best, or the baseline


@dataclass
class Leaderboard:
    boards: list[Board]
    unranked: list[Unranked]
    folders: Sequence[Path] = ()  # of all the finished runs that were found


def rank(
    folders: Sequence[str | Path] = ("outputs",),
    baseline: str | Path | None = None,
    evaluate: str | None = None,
    where: Sequence[str] = (),
    sort: str | None = None,
    descending: bool = False,
    trust: Sequence[str] = (),
    field: str | None = None,
    encoding: str | None = None,
) -> Leaderboard:
    """The arguments are those of `lmresearch leaderboard`."""
    reference = None
    if baseline:
        if (reference := read_result(Path(baseline).expanduser()))["status"] != "finished":
            raise UserError(f"The baseline {baseline} is {reference['status']}, not finished.")
        folders = [*folders, baseline]
    entries, unranked = collect([Path(folder).expanduser() for folder in folders])
    found = [entry.folder for entry in entries]
    if evaluate:
        entries = rescore(entries, evaluate, trust, unranked, encoding, field)

    def texts(entry: Entry) -> Hashable:
        return evaluate or (
            entry.result["valid"]["text_sha256"],
            entry.result["test"]["text_sha256"],
        )

    boards = [_board(mine, evaluate, reference) for mine in _grouped(entries, texts)]
    rows = [row for board in boards for row in board.rows]
    conditions = [selection.condition(text, rows) for text in where]
    selection.require_key(rows, sort := sort or "rank")
    for board in boards:
        kept = [row for row in board.rows if all(holds(row) for holds in conditions)]
        board.rows = selection.ordered(kept, sort, descending)
    return Leaderboard([board for board in boards if board.rows], unranked, found)


def _grouped(entries: Iterable[Entry], key: Callable[[Entry], Hashable]) -> list[list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return [*groups.values()]


def _seed_groups(entries: list[Entry]) -> list[Group]:
    """One author's seeds of one configuration. A seed that was run again starts another row."""
    repeats: Counter[Hashable] = Counter()

    def row(entry: Entry) -> Hashable:
        configuration = entry.result["identity"]["group"], entry.result["author"]
        repeats[run := (configuration, entry.result["identity"]["settings"])] += 1
        return configuration, repeats[run]

    return _grouped(sorted(entries, key=lambda entry: entry.result["seed"]), row)


def _board(entries: list[Entry], evaluate: str | None, baseline: Result | None) -> Board:
    split = "evaluated" if evaluate else "valid"

    def score(group: Group) -> float:
        return fmean(_number(entry.metrics[split]["bits_per_byte"]) for entry in group)

    def bootstrap(group: Group, side: int) -> np.ndarray:
        bits = np.stack([entry.block_bits[split] for entry in group])
        with np.errstate(invalid="ignore"):
            return resampled(bits, side) / group[0].metrics[split]["bytes"]

    groups = _seed_groups(entries)
    groups.sort(key=lambda group: score(group) + ROUNDING * has_parents_weights(group[0].result))
    reference = next((g for g in groups if any(e.result == baseline for e in g)), groups[0])
    rows, against = [*map(_pooled, groups)], bootstrap(reference, 1)
    names = {Path(str(row["settings"].get("data.path") or row["data"])).name for row in rows}
    title, flags = evaluate or ", ".join(sorted(names)), flags_of(groups, split)
    for i, (row, group) in enumerate(zip(rows, groups, strict=True)):
        row |= {"rank": i + 1, "board": title, "difference": None, "flags": flags[i]}
        if group is not reference and math.isfinite(gap := score(group) - score(reference)):
            low, high = interval(bootstrap(group, 0) - against)
            row["difference"] = {"value": gap, "low": low, "high": high}
    return Board(
        title, split, rows, next(r for r, g in zip(rows, groups, strict=True) if g is reference)
    )


def _pooled(group: Group) -> Row:
    """The first seed's result, with the mean over seeds of whatever varies."""
    results = [dict[str, Any](entry.result) for entry in group]
    row: Row = results[0] | {"runs": [str(entry.folder) for entry in group], "seeds": len(group)}
    row["tags"] = [*dict.fromkeys(*result["tags"] for result in results)]
    row["user_metrics"] = [*dict.fromkeys(*result.get("user_metrics", ()) for result in results)]
    for split, first in group[0].metrics.items():
        each, row[split] = [entry.metrics[split] for entry in group], first | {"spread": None}
        if len(group) > 1:
            for key in "bits", "bits_per_token", "bits_per_byte", *row["user_metrics"]:
                row[split][key] = _mean([metrics.get(key) for metrics in each])
                if not all(key in metrics for metrics in each):
                    del row[split][key]
            bits_per_token = _number(row[split]["bits_per_token"])
            row[split]["perplexity"] = strict_json(perplexity(bits_per_token))
            if row[split]["bits_per_byte"] is not None:
                row[split]["spread"] = float(np.std([m["bits_per_byte"] for m in each], ddof=1))
    if len(group) > 1:
        row |= {key: _mean([r[key] for r in results]) for key in ("train_tokens", "train_seconds")}
    return row


def _mean(values: list[Any]) -> float | None:
    return fmean(values) if all(isinstance(value, int | float) for value in values) else None


def _number(value: float | None) -> float:
    return math.inf if value is None or math.isnan(value) else value
