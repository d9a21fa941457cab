"""The files that a path, folder, glob or zip archive stands for."""

import glob
import os
import re
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib.resources.abc import Traversable
from pathlib import Path, PurePath
from typing import NamedTuple

from lmresearch.corpus.decoding import HEAD_BYTES, is_binary, opened
from lmresearch.support.errors import UserError

JSON_LINES = ".jsonl", ".ndjson"
TABLES = ".json", ".csv", ".tsv", ".parquet", *JSON_LINES
FORMATS = ".txt", *TABLES
EXPORT_MARK = ".lmresearch-export"  # in a folder of exported splits
SHOWN_NAMES = 5
OUR_OUTPUT = re.compile(
    rb"\\data\\\s+ngram 1 *="  # an ARPA file
    rb"|<title>Language model leaderboard<|Bits per byte, lower is better; ranked on \d"
    rb'|"residual_bits": ?[\d.]'  # scores as JSON
)


class InputFile(NamedTuple):
    path: Traversable
    name: PurePath  # below the folder that was named
    size: int  # as it is stored
    was_named: bool  # rather than found in a folder or by a glob

    @property
    def format(self) -> str | None:
        suffixes = (suffix.lower() for suffix in reversed(self.name.suffixes))
        return next((suffix for suffix in suffixes if suffix in FORMATS), None)


Skipped = dict[str, list[str]]  # names, by the reason


def find_files(pattern: str | Path, setting: str, skipped: Skipped) -> list[InputFile]:
    """In an order that no file system can change. Hidden files and our own folders are left out."""
    path = Path(pattern).expanduser()
    if path.is_file() and path.suffix.lower() == ".zip":
        files = [*_members(path)]
    elif path.exists() and not path.is_dir():
        return [InputFile(path, PurePath(path.name), path.stat().st_size, was_named=True)]
    else:
        # Folders that exist are taken as they are named, brackets and all.
        root = next((folder for folder in [path, *path.parents] if folder.is_dir()), Path())
        matches = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)
        files = [*_below(root, {*_walk(root / match) for match in matches}, skipped)]
    if not files:
        problem = "holds no files" if path.exists() else "does not exist"
        raise UserError(f"{pattern} {problem}. Set {setting} to a text file, a folder or a glob.")
    return sorted(files, key=lambda file: file.name.parts)


def _walk(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, children, names in path.walk(follow_symlinks=False):
        children[:] = [child for child in children if not child.startswith(".")]
        visible = (folder / name for name in names if not name.startswith("."))
        yield from filter(Path.is_file, visible)


def _below(root: Path, paths: set[Path], skipped: Skipped) -> Iterator[InputFile]:
    @cache
    def is_ours(folder: PurePath) -> bool:
        names = {*os.listdir(root / folder)}
        is_run = "result.json" in names and (
            "tokenizer.safetensors" in names or re.fullmatch(r".+-[0-9a-f]{10}", folder.name)
        )
        if is_run or EXPORT_MARK in names:
            skipped.setdefault("written by lmresearch", []).append(f"{folder}/")
        return bool(is_run or EXPORT_MARK in names)

    for path in sorted(paths):
        name = path.relative_to(root)
        if not any(map(is_ours, reversed(name.parents[:-1]))):
            yield InputFile(path, name, path.stat().st_size, was_named=False)


def _members(archive: Path) -> Iterator[InputFile]:
    try:
        zipped = zipfile.ZipFile(archive)
    except zipfile.BadZipFile as error:
        raise UserError(f"Cannot read {archive}: {error}") from None
    for member in zipped.infolist():
        name = PurePath(member.filename)
        is_hidden = any(part.startswith((".", "__MACOSX")) for part in name.parts)
        if not member.is_dir() and not is_hidden:
            yield InputFile(zipfile.Path(zipped, member.filename), name, member.file_size, False)


def reason_to_skip(file: InputFile, encoding: str, detect: bool) -> str | None:
    """Why a file that was found in a folder is no part of the text."""
    if file.was_named:
        return None
    with opened(file.path) as stream:
        head = stream.read(HEAD_BYTES)
    if is_binary(head, encoding) and not head.startswith(b"PAR1"):
        return "not text"
    return "a model or scores" if detect and OUR_OUTPUT.search(head) else None


def describe_skipped(skipped: Skipped) -> list[str]:
    return [f"Skipped {some_of(names)}: {reason}." for reason, names in skipped.items()]


def some_of(names: list[str]) -> str:
    further = len(names) - SHOWN_NAMES
    return ", ".join(names[:SHOWN_NAMES]) + f" and {further:,} more" * (further > 0)
