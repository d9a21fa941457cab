"""Turning files, as people save them, into UTF-8 text."""

import codecs
import glob
import io
import json
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

lazy from xopen import xopen

from lmresearch.corpus.text import BLOCK_BYTES, Text
from lmresearch.support.errors import UserError

COMPRESSED = {".gz", ".xz", ".zst", ".bz2"}
JSON_LINES = {".jsonl", ".ndjson"}
BLANKS = " \t\u00a0"
RUN_FOLDER = re.compile(r".+-[0-9a-f]{10}")

Tidy = Callable[[str], str]


def plain_lines(text: str) -> str:
    text = text.replace("\ufeff", "")  # also where files with a BOM were concatenated
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def tidied(text: str) -> str:
    """Undo the differences that editors and systems make between copies of one text."""
    lines = plain_lines(text).split("\n")
    return "\n".join([unicodedata.normalize("NFC", line.rstrip(BLANKS)) for line in lines])


def untouched(text: str) -> str:
    return text


def tidying_of(data_settings: Mapping[str, Any]) -> Tidy:
    """How to read a file so that it is written as a job's training text is."""
    if not data_settings.get("tidy", True):
        return untouched
    return plain_lines if data_settings.get("pads_lines") else tidied


def find_files(pattern: str | Path, setting: str) -> list[Path]:
    """The files of a path, folder or glob, in an order that no file system can change."""
    path = Path(pattern).expanduser()
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))
    files = {file for match in matches for file in _visible_files(match)}
    if not files:
        problem = "holds no files" if path.exists() else "does not exist"
        raise UserError(f"{pattern} {problem}. Set {setting} to a text file, a folder or a glob.")
    return sorted(files, key=lambda file: file.parts)


def _visible_files(path: Path) -> list[Path]:
    """Without hidden files, and without the runs that earlier commands have left there."""
    if not path.is_dir():
        return [path]
    if RUN_FOLDER.fullmatch(path.name) and (path / "result.json").exists():
        return []
    children = (child for child in path.iterdir() if not child.name.startswith("."))
    wanted = (c for c in children if c.is_file() or (c.is_dir() and not c.is_symlink()))
    return [file for child in wanted for file in _visible_files(child)]


def read_text(
    files: list[Path],
    tidy: Tidy = tidied,
    encoding: str = "utf-8",
    field: str | None = None,
    setting: str = "--encoding ",
) -> Text:
    """The files, one after another. `field` names the text in each record of JSON Lines.

    `setting` is how the user would name another encoding.
    """
    data = bytearray()
    for file in files:
        start = len(data)
        chunks = decoded_chunks(file, encoding, setting)
        if field is not None or JSON_LINES & {suffix.lower() for suffix in file.suffixes}:
            chunks = _records(chunks, field or "text", file)
        for chunk in chunks:
            data += tidy(chunk).encode(errors="replace")
        while tidy is tidied and len(data) > start and data[-1] == ord("\n"):
            del data[-1]
        if len(data) > start and data[-1] != ord("\n"):
            data += b"\n"
    if not re.search(rb"\S", data):
        names = str(files[0]) + (" and the files beside it are" if files[1:] else " is")
        raise UserError(f"{names} empty. Give a file with some text in it.")
    return Text(data)


def read_lines(file: Path | None, tidy: Tidy, encoding: str) -> Iterator[list[str]]:
    """The lines of a file or of standard input, as many at a time as have arrived."""
    rest = ""
    for chunk in decoded_chunks(file, encoding, "--encoding "):
        whole, newline, rest = (rest + chunk).rpartition("\n")
        if newline:
            yield tidy(whole + newline).split("\n")[:-1]
    if rest := tidy(rest):
        yield rest.removesuffix("\n").split("\n")


def open_binary(file: Path) -> io.BufferedIOBase:
    """Open a file that is plain or, going by its name, compressed."""
    if file.suffix.lower() not in COMPRESSED:
        return file.open("rb")
    return xopen(file, "rb", threads=0)  # type: ignore[return-value]


def byte_chunks(file: Path | None) -> Iterator[bytes]:
    """None stands for standard input."""
    if file is None:
        yield from iter(lambda: sys.stdin.buffer.read1(BLOCK_BYTES), b"")  # type: ignore[union-attr]
        return
    try:
        with open_binary(file) as stream:
            yield from iter(lambda: stream.read(BLOCK_BYTES), b"")
    except Exception as error:  # each compression library has errors of its own
        raise UserError(f"Cannot read {file}: {error}") from error


def decoded_chunks(file: Path | None, encoding: str, setting: str) -> Iterator[str]:
    """Chunks that end at a line end or, in a very long line, after a word."""
    try:
        b"".decode(encoding), "".encode(encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise UserError(f"{setting}{encoding} is not an encoding. Try cp1252.") from None
    lines, pending, name = 1, [""], file or "The input"
    try:
        for data in byte_chunks(file):
            chunk = decoder.decode(data)
            if "\0" in chunk:
                raise UserError(
                    f"{name} is binary, not text (it holds a NUL byte). Give plain text or, "
                    f"if it is UTF-16, say so: {setting}utf-16"
                )
            lines += chunk.count("\n")
            end = chunk.rfind("\n") + 1 or len(chunk.rpartition(" ")[0].rstrip())
            if end:
                yield "".join([*pending, chunk[:end]])
                pending = []
            pending.append(chunk[end:])
        yield "".join([*pending, decoder.decode(b"", final=True)])
    except UnicodeError as error:
        where, guess = str(error), "cp1252"
        if isinstance(error, UnicodeDecodeError):
            line = lines + error.object.count(b"\n", 0, error.start)
            where = f"byte 0x{error.object[error.start]:02x} on line {line}"
            guess = "utf-16" if error.object[:2] in (b"\xff\xfe", b"\xfe\xff") else guess
        raise UserError(
            f"{name} is not {encoding.upper()} text ({where}). Name its encoding: {setting}{guess}"
        ) from None


def _records(chunks: Iterable[str], field: str, file: Path) -> Iterator[str]:
    for number, line in enumerate(_lines(chunks), 1):
        if not (line := line.strip()):
            continue
        try:
            yield json.loads(line)[field].removesuffix("\n") + "\n"
        except ValueError, KeyError, TypeError, AttributeError, RecursionError:
            raise UserError(
                f'{file}, line {number}, is not a JSON object with text under "{field}". '
                "Name the field that holds the text: data.field=NAME"
            ) from None


def _lines(chunks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        *whole, rest = plain_lines(rest + chunk).split("\n")
        yield from whole
    yield rest
