"""From runs to boards: one for each held-out text, with a row for each configuration."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from lmresearch.leaderboard import selection
from lmresearch.leaderboard.entries import Entry, Unranked, collect, rescore
from lmresearch.leaderboard.selection import Row
from lmresearch.leaderboard.statistics import interval, resampled
from lmresearch.runs.result import read_result
from lmresearch.support.errors import UserError

OVERLAP_FLAGGED = 0.05  # blank lines and headings repeat in any text
FLAGS = {
    "tokens": "its tokens are not the reference row's, so their perplexities cannot be compared",
    "text": "trained on other text than the reference row, or on text that is not known",
    "hardware": "its time was taken on other hardware than the reference row's, or on several",
    "overlap": f"over {OVERLAP_FLAGGED:.0%} of the held-out bytes are in lines seen in training",
    "fitted": "has settings fitted on the validation text, which flatters its validation score",
    "one-seed": "a neural model with one seed: an interval with it covers the text only",
    "fork": "went on from another run's checkpoint, so its settings do not tell its whole training",
    "code": "another row has the same settings, and was made by other code",
}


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


def rank(
    folders: Sequence[str | Path] = ("outputs",),
    baseline: str | Path | None = None,
    evaluate: str | None = None,
    where: Sequence[str] = (),
    sort: str | None = None,
    descending: bool = False,
    trust: Sequence[str] = (),
) -> Leaderboard:
    """The arguments are those of `lmresearch leaderboard`."""
    reference = None
    if baseline:
        if (result := read_result(Path(baseline)))["status"] != "finished":
            raise UserError(f"The baseline {baseline} is {result['status']}, not finished.")
        folders, reference = [*folders, baseline], result["identity"]["group"]
    entries, unranked = collect([Path(folder).expanduser() for folder in folders])
    if evaluate:
        entries = rescore(entries, evaluate, trust, unranked)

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
    return Leaderboard([board for board in boards if board.rows], unranked)


def _grouped(entries: Iterable[Entry], key: Callable[[Entry], Hashable]) -> list[list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return [*groups.values()]


def _board(entries: list[Entry], evaluate: str | None, baseline: str | None) -> Board:
    split = "evaluated" if evaluate else "valid"
    entries.sort(key=lambda entry: entry.result["seed"])
    groups = _grouped(entries, lambda entry: entry.result["identity"]["group"])
    pairs = [(_pooled(group, split), group) for group in groups]
    pairs.sort(key=lambda pair: _number(pair[0][split]["bits_per_byte"]))
    reference, its_runs = next(
        (p for p in pairs if p[0]["identity"]["group"] == baseline), pairs[0]
    )

    def bootstrap(group: list[Entry], side: int) -> np.ndarray:
        bits = np.stack([entry.block_bits[split] for entry in group])
        with np.errstate(invalid="ignore"):
            return resampled(bits, side) / reference[split]["bytes"]

    names = {Path(str(row["settings"].get("data.path") or row["data"])).name for row, _ in pairs}
    title = evaluate or ", ".join(sorted(names))
    against, versions = bootstrap(its_runs, 1), defaultdict(set)
    for entry in entries:
        versions[entry.result["identity"]["settings"]].add(entry.result["identity"]["group"])
    for place, (row, group) in enumerate(pairs, 1):
        gap = _number(row[split]["bits_per_byte"]) - _number(reference[split]["bits_per_byte"])
        row |= {"rank": place, "board": title, "difference": None}
        if row is not reference and math.isfinite(gap):
            low, high = interval(bootstrap(group, 0) - against)
            row["difference"] = {"value": gap, "low": low, "high": high}
        results = [entry.result for entry in group]
        raised = _flags(results, reference, split)
        raised["code"] = any(len(versions[r["identity"]["settings"]]) > 1 for r in results)
        row["flags"] = [flag for flag in FLAGS if raised[flag]]
    return Board(title, split, [row for row, _ in pairs], reference)


def _flags(results: list[Row], reference: Row, split: str) -> dict[str, bool]:
    def hardware(result: Row) -> tuple[str, int]:
        return result["environment"]["device_name"], result["environment"]["threads"]

    first, trained_on = results[0], results[0]["train_text"]["sha256"]
    overlap = max(first[part]["train_overlap"] for part in ("valid", "test"))
    is_valid = first[split]["text_sha256"] == first["valid"]["text_sha256"]
    return {
        "tokens": first["tokenizer_sha256"] != reference["tokenizer_sha256"],
        "text": trained_on != reference["train_text"]["sha256"] or first["train_tokens"] is None,
        "hardware": any(hardware(result) != hardware(reference) for result in results),
        "overlap": overlap > OVERLAP_FLAGGED
        if split == "valid"
        else trained_on == first[split]["text_sha256"],
        "fitted": is_valid and bool(first.get("fitted_on_valid")),
        "fork": bool(first.get("parent")),
        "one-seed": len(results) == 1 and bool(first.get("is_seeded")),
    }


def _pooled(group: list[Entry], split: str) -> Row:
    """The first seed's result, with the mean over seeds of whatever varies."""
    results = [entry.result for entry in group]
    row: Row = results[0] | {"runs": [str(entry.folder) for entry in group], "seeds": len(group)}
    row["tags"] = [*dict.fromkeys(tag for result in results for tag in result["tags"])]
    for part in dict.fromkeys(["valid", "test", split]):
        row[part] = row[part] | {"spread": None}
        if len(group) > 1:
            for key in "bits_per_token", "bits_per_byte":
                row[part][key] = _mean([result[part][key] for result in results])
            if (bits := row[part]["bits_per_token"]) is not None and bits < 1024:
                scores = [_number(result[part]["bits_per_byte"]) for result in results]
                row[part]["spread"] = float(np.std(scores, ddof=1))
                row[part] |= {"perplexity": 2**bits, "bits": bits * row[part]["tokens"]}
    if len(group) > 1:
        row |= {key: _mean([r[key] for r in results]) for key in ("train_tokens", "train_seconds")}
    return row


def _mean(values: list[Any]) -> float | None:
    return None if None in values else fmean(values)


def _number(value: float | None) -> float:
    return math.inf if value is None or math.isnan(value) else value
