"""Accuracy on minimal pairs: how often a good sentence costs fewer bits than its bad twin."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from lmresearch.corpus import Text
from lmresearch.corpus.decoding import HEAD_BYTES, opened
from lmresearch.corpus.finding import TABLES, InputFile, Skipped, describe_skipped
from lmresearch.corpus.reader import Reader
from lmresearch.corpus.tidying import plain_lines, tidied
from lmresearch.runs.run import Run
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.lists import grouped, listed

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
    files = {str(f.path): f for path in listed(paths) for f in reader.find(path, "PATH", skipped)}
    names = Counter(file.name for file in files.values())
    for path, file in files.items():
        name = str(file.name.with_suffix("")) if names[file.name] == 1 else path
        if _may_hold_pairs(file) and (own := _pairs_in(file, name, reader)):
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


def _may_hold_pairs(file: InputFile) -> bool:
    """A folder's other files must not stop the command, whatever is wrong with them."""
    if file.was_named or file.format == ".parquet":
        return True
    with opened(file.path) as stream:
        head = stream.read(HEAD_BYTES).lower().replace(b"\0", b"")  # as in UTF-16
    return file.format in TABLES and GOOD.encode() in head


def _pairs_in(file: InputFile, name: str, reader: Reader) -> list[Pair]:
    if not (good := reader.column(file, GOOD)) or not (bad := reader.column(file, BAD)):
        return []
    labels = (reader.column(file, key) or [None] * len(good) for key in ("UID", "linguistics_term"))
    found = []
    for number, (*sentences, uid, term) in enumerate(zip(good, bad, *labels, strict=True), 1):
        sentences = [
            plain_lines(text).strip() if isinstance(text, str) else "" for text in sentences
        ]
        if not any(sentences):  # a blank row
            continue
        if not all(sentences) or "\n" in sentences[0] + sentences[1]:
            raise UserError(
                f"{file.path}, record {number}: {GOOD} and {BAD} must each hold one line of text."
            )
        paradigm = name if uid in (None, "") else str(uid).strip()
        found.append(Pair(sentences[0], sentences[1], paradigm, str(term or paradigm).strip()))
    return found


def score_pairs(run: Run, pairs: Sequence[Pair]) -> dict[str, Any]:
    """Each sentence is scored as a line on its own. A tie counts a half."""
    places = {text: i for i, text in enumerate(dict.fromkeys(*pair[:2] for pair in pairs))}
    text = tidied("".join(f"{sentence}\n" for sentence in places))
    bits = run.scorer.total_bits(run.reader().cleaned(text).split("\n")[:-1])
    good, bad = (bits[[places[pair[side]] for pair in pairs]] for side in (0, 1))
    credit = np.where(np.isclose(good, bad, rtol=0, atol=TIE), 0.5, good < bad)

    def summary(chosen: Iterable[int]) -> dict[str, Any]:
        return _summary([credit[own] for own in grouped(chosen, lambda i: pairs[i].paradigm)])

    def summaries(labels: list[str]) -> dict[str, dict[str, Any]]:
        in_order = sorted(range(len(pairs)), key=labels.__getitem__)
        return {labels[own[0]]: summary(own) for own in grouped(in_order, labels.__getitem__)}

    ids = run.tokenizer.linewise.encode_text(Text(text.encode()))
    return summary(range(len(pairs))) | {
        "unknown_rate": float(np.mean(ids == run.tokenizer.unk)),
        "groups": summaries([pair.group for pair in pairs]),
        "paradigms": summaries([pair.paradigm for pair in pairs]),
    }


def _summary(paradigms: Sequence[np.ndarray]) -> dict[str, Any]:
    """Each paradigm weighs the same. The interval is Wilson's, which holds for few pairs too."""
    accuracy = fmean(credit.mean() for credit in paradigms)
    size = len(paradigms) ** 2 / sum(1 / len(credit) for credit in paradigms)  # in effect
    z2 = NORMAL_QUANTILE**2
    centre = (accuracy * size + z2 / 2) / (size + z2)
    half = math.sqrt(z2 * (accuracy * (1 - accuracy) * size + z2 / 4)) / (size + z2)
    return {
        "accuracy": accuracy,
        "low": max(0.0, centre - half),
        "high": min(1.0, centre + half),
        "pairs": sum(map(len, paradigms)),
        "ties": sum(int((credit == 0.5).sum()) for credit in paradigms),
    }
