"""From runs to boards: one for each held-out text, with a row for each configuration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np

from lmresearch.analysis.fairness import imbalance
from lmresearch.evaluation.bootstrap import interval, resampled
from lmresearch.leaderboard.entries import Entry, Unranked
from lmresearch.leaderboard.flags import Group, flags_of, has_parents_weights
from lmresearch.leaderboard.rows import or_infinity, pooled
from lmresearch.leaderboard.selection import Row
from lmresearch.leaderboard.winners import edge_notes

ROUNDING = 1e-6  # bits per byte, by which a fork with its parent's weights is ranked behind it


@dataclass
class Board:
    title: str
    split: str  # that the rows are ranked by
    rows: list[Row]
    reference: Row  # the best, or the baseline
    groups: dict[str, Group] = field(repr=False)  # by their first folder
    whole: list[Row] = field(repr=False)  # also those that `--where` has left out of `rows`
    filters: Sequence[str] = ()  # the options that left runs out, as they are typed
    best_per: Sequence[str] = ()

    def seeds_of(self, row: Row) -> Group:
        return self.groups[row["runs"][0]]

    @property
    def notes(self) -> list[str]:
        """What a reader should know before drawing a conclusion."""
        return [*imbalance(self.rows), *(text for row in self.rows for text in edge_notes(row))]


@dataclass
class Leaderboard:
    boards: list[Board]
    unranked: list[Unranked]
    folders: Sequence[Path] = ()  # of all the finished runs that were found
    filters: Sequence[str] = ()  # as on each board

    @property
    def why_empty(self) -> str:
        if self.folders and self.filters:
            return f"No run matches {' '.join(self.filters)}."
        return "No finished runs."


def holds_run(group: Group, run: Entry | None) -> bool:
    return run is not None and any(entry.result == run.result for entry in group)


def make_board(groups: list[Group], evaluate: str | None, baseline: Entry | None) -> Board:
    split = "evaluated" if evaluate else "valid"
    groups = sorted(
        groups, key=lambda g: _score(g, split) + ROUNDING * has_parents_weights(g[0].result)
    )
    reference = next((group for group in groups if holds_run(group, baseline)), groups[0])
    rows = [*map(pooled, groups)]
    names = {Path(str(row["settings"].get("data.path") or row["data"])).name for row in rows}
    title, flags = evaluate or ", ".join(sorted(names)), flags_of(groups, split)
    for i, row in enumerate(rows):
        row |= {"rank": i + 1, "board": title, "flags": flags[i]}
    _add_intervals(rows, groups, reference, split, "difference")
    if not evaluate:
        _add_intervals(rows, groups, reference, "test", "test_difference")
    by_folder = {row["runs"][0]: group for row, group in zip(rows, groups, strict=True)}
    reference_row = next(row for row in rows if by_folder[row["runs"][0]] is reference)
    return Board(title, split, rows, reference_row, by_folder, whole=rows)


def _score(group: Group, split: str) -> float:
    return fmean(or_infinity(entry.metrics[split]["bits_per_byte"]) for entry in group)


def _add_intervals(
    rows: list[Row], groups: list[Group], reference: Group, split: str, key: str
) -> None:
    """Around each row's score, and under `key` around its difference from the reference's."""

    def bootstrap(group: Group, side: int) -> np.ndarray:
        bits = np.stack([entry.block_bits[split] for entry in group])
        with np.errstate(invalid="ignore"):
            return resampled(bits, side) / group[0].metrics[split]["bytes"]

    against, reference_score = bootstrap(reference, 1), _score(reference, split)
    for row, group in zip(rows, groups, strict=True):
        row[key] = row[split]["low"] = row[split]["high"] = None
        if math.isfinite(score := _score(group, split)):
            row[split]["low"], row[split]["high"] = interval(own := bootstrap(group, 0))
            if group is not reference and math.isfinite(reference_score):
                low, high = interval(own - against)
                row[key] = {"value": score - reference_score, "low": low, "high": high}
