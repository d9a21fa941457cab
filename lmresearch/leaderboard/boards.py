"""From runs to boards: one for each held-out text, with a row for each configuration."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from lmresearch.analysis.fairness import imbalance
from lmresearch.api import load
from lmresearch.evaluation.bootstrap import interval, resampled
from lmresearch.leaderboard import selection
from lmresearch.leaderboard.entries import (
    Entry,
    Unranked,
    add_pairs,
    collect,
    finished_entry,
    rescore,
)
from lmresearch.leaderboard.flags import Group, flags_of, has_parents_weights
from lmresearch.leaderboard.rows import grouped, or_infinity, pooled, pooled_pairs, seed_groups
from lmresearch.leaderboard.selection import Row
from lmresearch.leaderboard.winners import edge_notes, winners
from lmresearch.support.errors import UserError
from lmresearch.support.settings import checked_device

ROUNDING = 1e-6  # bits per byte, by which a fork with its parent's weights is ranked behind it


@dataclass
class Board:
    title: str
    split: str  # that the rows are ranked by
    rows: list[Row]
    reference: Row  # the best, or the baseline
    groups: dict[str, Group] = field(repr=False)  # by their first folder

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
    filters: Sequence[str] = ()  # the options that left runs out, as they are typed

    @property
    def why_empty(self) -> str:
        if self.folders and self.filters:
            return f"No run matches {' '.join(self.filters)}."
        return "No finished runs."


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
    *,
    best_per: Sequence[str] = (),
    trained_on: str | Path | None = None,
    pairs: Sequence[str | Path] = (),
    device: str = "auto",
) -> Leaderboard:
    """The arguments are those of `lmresearch leaderboard`."""
    load_run = partial(load, trust=trust, device=checked_device(device))
    reference = finished_entry(baseline, "The baseline") if baseline else None
    best_per, pairs = selection.column_names(best_per), selection.listed(pairs)
    paths = [Path(folder).expanduser() for folder in selection.listed(folders)]
    entries, unranked = collect([*paths, reference.folder] if reference else paths)
    found = [entry.folder for entry in entries]
    if trained_on:
        entries = _trained_on(entries, finished_entry(trained_on, "--trained-on"), reference)
    if evaluate:
        entries = rescore(entries, evaluate, load_run, unranked, encoding, field)

    def texts(entry: Entry) -> Hashable:
        result = entry.result
        return evaluate or (result["valid"]["text_sha256"], result["test"]["text_sha256"])

    boards = [_board(seed_groups(mine), evaluate, reference) for mine in grouped(entries, texts)]
    # Minimal pairs are slow to score, so that waits until all else has narrowed the rows.
    on_pairs = [text for text in selection.listed(where) if text.startswith("pairs")]
    _check_columns(boards, [*best_per, *([sort] if sort and not sort.startswith("pairs") else [])])
    _keep(boards, [text for text in selection.listed(where) if text not in on_pairs])
    if best_per:
        boards = [
            _of_winners(board, best_per, unranked, evaluate, reference)
            for board in boards
            if board.rows
        ]
    if pairs:
        add_pairs([*b.seeds_of(row) for b in boards for row in b.rows], pairs, load_run)
        for board in boards:
            for row in board.rows:
                row["pairs"] = pooled_pairs(board.seeds_of(row))
    _keep(boards, on_pairs)
    _check_columns(boards, [sort := sort or "rank"])
    for board in boards:
        board.rows = selection.ordered(board.rows, sort, descending)

    filters = [f"--trained-on {Path(trained_on).name}"] if trained_on else []
    filters += [f"--where {text}" for text in selection.listed(where)]
    filters += [f"--best-per {','.join(best_per)}"] if best_per else []
    return Leaderboard([board for board in boards if board.rows], unranked, found, filters)


def _trained_on(entries: list[Entry], wanted: Entry, baseline: Entry | None) -> list[Entry]:
    if None in (texts := wanted.training_texts):
        raise UserError(
            f"--trained-on needs a run whose training text is known, and {wanted.folder} holds a "
            "model that was made elsewhere."
        )
    if baseline and baseline.training_texts != texts:
        raise UserError("The baseline was trained on other text than the run of --trained-on.")
    return [entry for entry in entries if entry.training_texts == texts]


def _check_columns(boards: list[Board], keys: Sequence[str]) -> None:
    for key in keys:
        selection.require_key([*board.rows for board in boards], key)


def _keep(boards: list[Board], where: Sequence[str]) -> None:
    conditions = [selection.condition(text, [*b.rows for b in boards]) for text in where]
    for board in boards:
        board.rows = [row for row in board.rows if all(holds(row) for holds in conditions)]


def _of_winners(
    board: Board,
    columns: Sequence[str],
    unranked: Sequence[Unranked],
    evaluate: str | None,
    baseline: Entry | None,
) -> Board:
    """A new board, with its own ranks, intervals and flags. A baseline stays on it."""
    diverged = [run.result for run in unranked if run.status == "diverged"]
    best = {row["runs"][0]: row for row in winners(board.rows, columns, diverged)}
    groups = [g for key, g in board.groups.items() if key in best or _holds(g, baseline)]
    board = _board(groups, evaluate, baseline)
    for row in board.rows:
        row["swept"] = best.get(row["runs"][0], {}).get("swept", {})
    return board


def _holds(group: Group, run: Entry | None) -> bool:
    return run is not None and any(entry.result == run.result for entry in group)


def _board(groups: list[Group], evaluate: str | None, baseline: Entry | None) -> Board:
    split = "evaluated" if evaluate else "valid"
    groups = sorted(
        groups, key=lambda g: _score(g, split) + ROUNDING * has_parents_weights(g[0].result)
    )
    reference = next((group for group in groups if _holds(group, baseline)), groups[0])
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
    return Board(title, split, rows, reference_row, by_folder)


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
