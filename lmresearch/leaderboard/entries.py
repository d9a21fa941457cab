"""Finding the runs under some folders. None of them, however broken, stops or hides another."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from safetensors import safe_open

from lmresearch.evaluation.metrics import TEXT_BLOCKS
from lmresearch.runs.folder import (
    BITS,
    DAMAGE,
    KILLED,
    RESULT,
    TOKENIZER,
    read_result,
    require_unchanged,
    was_killed,
)
from lmresearch.runs.result import SPLITS, Result, training_texts
from lmresearch.support.console import note
from lmresearch.support.errors import UserError, cause
lazy from lmresearch.analysis.minimal_pairs import read_pairs, score_pairs
lazy from lmresearch.corpus.finding import find_files
lazy from lmresearch.runs.run import Run

type Loader = Callable[[Path], Run]


@dataclass
class Entry:
    folder: Path
    result: Result
    parts: list[Result]  # of a mixture, at any depth
    metrics: dict[str, Any]  # by split
    block_bits: dict[str, np.ndarray]  # by split
    pairs: dict[str, Any] | None = None  # its accuracy on minimal pairs, if that was asked for

    @property
    def training_texts(self) -> set[str | None]:
        return {*training_texts(result) for result in (self.result, *self.parts)}


class Unranked(NamedTuple):
    folder: str
    status: str
    reason: str
    result: Any = None  # as far as it got


def collect(folders: Sequence[Path]) -> tuple[list[Entry], list[Unranked]]:
    """Copies of one run count once. Two runs of one identity differ at least in their times."""
    entries: dict[bytes, Entry] = {}
    unranked = []
    for folder in _run_folders(folders):
        try:
            if (result := read_result(folder))["status"] == "finished":
                entries.setdefault(msgspec.json.encode(result), _entry(folder, result))
            elif was_killed(folder):
                unranked.append(Unranked(str(folder), "failed", KILLED))
            else:
                reason = str(result.get("error", ""))
                unranked.append(Unranked(str(folder), result["status"], reason, result))
        except (UserError, msgspec.ValidationError, *DAMAGE) as error:
            unranked.append(Unranked(str(folder), "unreadable", str(error)))
    return [*entries.values()], unranked


def _entry(folder: Path, result: Result) -> Entry:
    inner = folder.glob(f"part-*/**/{RESULT}") if "parts" in result else ()
    parts = [read_result(file.parent) for file in inner]
    msgspec.convert([result, *parts], list[Result])
    require_unchanged(folder, result, [BITS])
    with safe_open(folder / BITS, "np") as file:
        blocks = {s: file.get_tensor(f"{s}.block_bits").reshape(TEXT_BLOCKS) for s in SPLITS}
    return Entry(folder, result, parts, {"valid": result["valid"], "test": result["test"]}, blocks)


def _run_folders(roots: Sequence[Path]) -> Iterator[Path]:
    seen = set()
    for root in roots:
        if not root.is_dir():
            raise UserError(
                f"{root} is not a folder. Train a model first, or name a folder of runs."
            )
        for folder, children, files in os.walk(root, followlinks=True):
            skipped = r"\..*|part-\d+" if TOKENIZER in files else r"\..*"  # a mixture's parts
            children[:] = sorted(child for child in children if not re.fullmatch(skipped, child))
            if (real := os.path.realpath(folder)) in seen:
                children.clear()
            elif RESULT in files:
                yield Path(folder)
            seen.add(real)


def finished_entry(folder: str | Path, role: str) -> Entry:
    """Of the run that an option names."""
    if (result := read_result(path := Path(folder).expanduser()))["status"] != "finished":
        raise UserError(f"{role} {folder} is {result['status']}, not finished.")
    try:
        return _entry(path, result)
    except (msgspec.ValidationError, *DAMAGE) as error:
        raise UserError(f"{role} {folder} is damaged ({error}).") from error


def pairs_scorer(paths: Sequence[str | Path], load: Loader) -> Callable[[Sequence[Entry]], None]:
    """A function that sets `pairs` in each entry whose model can be loaded, once."""
    pairs, tried = read_pairs(paths), set()

    def score(entries: Sequence[Entry]) -> None:
        for entry in (entry for entry in entries if entry.folder not in tried):
            tried.add(entry.folder)
            try:
                entry.pairs = score_pairs(load(entry.folder), pairs)
            except Exception as error:  # a user's model may fail in any way
                note(f"Note: {entry.folder} has no score on the pairs. {cause(error)}")

    return score


def rescore(
    entries: list[Entry],
    file: str,
    load: Loader,
    unranked: list[Unranked],
    encoding: str | None,
    field: str | None,
) -> list[Entry]:
    """The entries that could score `file`, each as `evaluate` would, as the split `evaluated`."""
    find_files(file, "--evaluate", {})
    texts, scored, unread = {}, [], None
    for entry in entries:
        try:
            run = load(entry.folder)
            if (reader := run.reader(encoding, field)) not in texts:
                try:
                    texts[reader] = reader.text(file, "--evaluate")
                except UserError as error:
                    raise (unread := error) from None
            score = run.score_text(texts[reader])
            metrics = entry.metrics | {"evaluated": run.measure(texts[reader], score)}
            scored.append(
                replace(entry, metrics=metrics, block_bits={"evaluated": score.block_bits})
            )
        except Exception as error:  # a user's model or metric may fail in any way
            unranked.append(Unranked(str(entry.folder), "unreadable", cause(error)))
    if unread and not texts:  # a file that no run can read is no run's fault
        raise unread
    return scored
