"""Finding the runs under some folders. None of them, however broken, stops the others."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from safetensors import safe_open

from lmresearch.runs.result import BITS, DAMAGE, RESULT, Finished, read_result, require_unchanged
from lmresearch.support.errors import UserError
from lmresearch.support.files import strict_json
lazy from lmresearch.corpus.reading import find_files, read_text, tidied
lazy from lmresearch.runs.run import Run

BLOCKS = 100  # of each held-out text, in format version 1


@dataclass
class Entry:
    folder: Path
    result: dict[str, Any]
    block_bits: dict[str, np.ndarray]  # by split


class Unranked(NamedTuple):
    folder: str
    status: str
    reason: str


def collect(folders: Sequence[Path]) -> tuple[list[Entry], list[Unranked]]:
    """A run that was copied counts once."""
    entries: dict[str, Entry] = {}
    unranked = []
    for folder in _run_folders(folders):
        try:
            result = read_result(folder)
            if result["status"] != "finished":
                unranked.append(
                    Unranked(str(folder), result["status"], str(result.get("error", "")))
                )
                continue
            msgspec.convert(result, Finished)
            require_unchanged(folder, result, BITS)
            with safe_open(folder / BITS, "np") as file:
                blocks = {
                    s: file.get_tensor(f"{s}.block_bits").reshape(BLOCKS) for s in ("valid", "test")
                }
            entries.setdefault(result["identity"]["run"], Entry(folder, result, blocks))
        except (UserError, msgspec.ValidationError, *DAMAGE) as error:
            unranked.append(Unranked(str(folder), "unreadable", str(error)))
    return [*entries.values()], unranked


def _run_folders(roots: Sequence[Path]) -> Iterator[Path]:
    seen = set()
    for root in roots:
        if not root.is_dir():
            raise UserError(
                f"{root} is not a folder. Train a model first, or name a folder of runs."
            )
        for folder, children, files in os.walk(root, followlinks=True):
            children[:] = sorted(child for child in children if not child.startswith("."))
            if (real := os.path.realpath(folder)) in seen:
                children.clear()
            elif RESULT in files:
                children.clear()
                yield Path(folder)
            seen.add(real)


def rescore(
    entries: list[Entry], file: str, trust: Sequence[str], unranked: list[Unranked]
) -> list[Entry]:
    """The entries that could score `file`, each with an `evaluated` split."""
    # All must be charged for the same bytes, so runs that read files differently get tidy text.
    readings = set()
    for entry in entries:
        with suppress(UserError):
            readings.add(Run(entry.folder).tidy)
    tidy = readings.pop() if len(readings) == 1 else tidied
    text, scored = read_text(find_files(file, "--evaluate"), tidy), []
    for entry in entries:
        try:
            score = Run(entry.folder, trust).score_text(text)
        except UserError as error:
            unranked.append(Unranked(str(entry.folder), "unreadable", str(error)))
            continue
        result = entry.result | {"evaluated": strict_json(score.metrics)}
        scored.append(
            Entry(entry.folder, result, {"evaluated": score.blocks.total_bits(score.token_bits)})
        )
    return scored
