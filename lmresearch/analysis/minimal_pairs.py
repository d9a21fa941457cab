"""Accuracy on minimal pairs: how often a good sentence costs fewer bits than its bad twin."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from lmresearch.corpus import Text
from lmresearch.corpus.finding import InputFile, Skipped, describe_skipped
from lmresearch.corpus.reader import Reader
from lmresearch.corpus.tidying import plain_lines, tidied
from lmresearch.runs.run import Run
from lmresearch.support.console import note
from lmresearch.support.errors import UserError

GOOD, BAD = "sentence_good", "sentence_bad"
TIE = 1e-9  # bits; the same numbers, added up in another order, differ by less
NORMAL_QUANTILE = 1.96  # of a 95% interval


class Pair(NamedTuple):
    good: str
    bad: str
    paradigm: str  # BLiMP's `UID`, or else the file's name
    group: str  # BLiMP's `linguistics_term`, or else the paradigm


def pairs(
    run: Run, paths: Sequence[str | Path] | str | Path, encoding: str | None = None
) -> dict[str, Any]:
    """The fields of `lmresearch pairs --json`."""
    return score_pairs(run, read_pairs(paths, encoding))


def read_pairs(paths: Sequence[str | Path] | str | Path, encoding: str | None = None) -> list[Pair]:
    """From tables with BLiMP's fields. In a folder, the other files are skipped."""
    reader, found = Reader(encoding=encoding or "utf-8"), []
    skipped: Skipped = {}
    patterns = [paths] if isinstance(paths, str | Path) else paths
    files = {str(f.path): f for path in patterns for f in reader.find(path, "PATH", skipped)}
    for file in files.values():
        if own := _pairs_in(file, reader):
            found += own
        elif file.was_named:
            raise UserError(f"{file.path} has no records with the fields {GOOD} and {BAD}.")
        else:
            skipped.setdefault(f"no {GOOD} and {BAD}", []).append(str(file.name))
    if not found:
        raise UserError(f"Found no pairs. Name tables that have the fields {GOOD} and {BAD}.")
    for line in describe_skipped(skipped):
        note(line)
    return found


def _pairs_in(file: InputFile, reader: Reader) -> list[Pair]:
    if not (good := reader.column(file, GOOD)) or not (bad := reader.column(file, BAD)):
        return []
    labels = (reader.column(file, key) or [None] * len(good) for key in ("UID", "linguistics_term"))
    found = []
    for number, (*sentences, uid, term) in enumerate(zip(good, bad, *labels, strict=True), 1):
        sentences = [
            plain_lines(text).strip() if isinstance(text, str) else "" for text in sentences
        ]
        if not all(sentences) or "\n" in sentences[0] + sentences[1]:
            raise UserError(
                f"{file.path}, record {number}: {GOOD} and {BAD} must each be one line."
            )
        paradigm = str(uid or file.name.with_suffix("")).strip()
        found.append(Pair(sentences[0], sentences[1], paradigm, str(term or paradigm).strip()))
    return found


def score_pairs(run: Run, pairs: Sequence[Pair]) -> dict[str, Any]:
    """Each sentence is scored as a line on its own. A tie counts a half."""
    places = {text: i for i, text in enumerate(dict.fromkeys(*pair[:2] for pair in pairs))}
    text = tidied("".join(f"{sentence}\n" for sentence in places))
    bits = run.scorer.total_bits(run.reader().cleaned(text).split("\n")[:-1])
    good, bad = (bits[[places[pair[side]] for pair in pairs]] for side in (0, 1))
    credit = np.where(np.isclose(good, bad, rtol=0, atol=TIE), 0.5, good < bad)

    members = defaultdict(list)
    for i, pair in enumerate(pairs):
        members[pair.group, pair.paradigm].append(i)
    credits = {key: credit[members[key]] for key in sorted(members)}

    def summaries(level: int) -> dict[str, dict[str, Any]]:
        by_name = defaultdict(list)
        for key, values in credits.items():
            by_name[key[level]].append(values)
        return {name: _summary(paradigms) for name, paradigms in by_name.items()}

    ids = run.tokenizer.linewise.encode_text(Text(text.encode()))
    return _summary([*credits.values()]) | {
        "unknown_rate": float(np.mean(ids == run.tokenizer.unk)),
        "groups": summaries(0),
        "paradigms": summaries(1),
    }


def _summary(paradigms: Sequence[np.ndarray]) -> dict[str, Any]:
    """Each paradigm weighs the same. Four imagined pairs keep a perfect score's interval open."""
    accuracy = fmean(credit.mean() for credit in paradigms)
    padded = [np.append(credit, [0, 0, 1, 1]) for credit in paradigms]
    error = math.sqrt(sum(credit.var() / len(credit) for credit in padded)) / len(paradigms)
    return {
        "accuracy": accuracy,
        "low": max(0.0, accuracy - NORMAL_QUANTILE * error),
        "high": min(1.0, accuracy + NORMAL_QUANTILE * error),
        "pairs": sum(map(len, paradigms)),
        "ties": sum(int((credit == 0.5).sum()) for credit in paradigms),
    }
