"""Turning files, as people save them, into UTF-8 text."""

import codecs
import glob
import io
import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from lmresearch.corpus.text import BLOCK_BYTES, Text
from lmresearch.support.errors import UserError

COMPRESSED = {".gz", ".xz", ".zst", ".bz2"}
BLANKS = " \t\u00a0"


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
    if not path.is_dir():
        return [path]
    return [
        file
        for file in path.rglob("*")
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts)
    ]


def read_text(
    files: list[Path],
    tidy: bool = True,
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
        chunks = _decode(file, encoding, setting)
        if field is not None or ".jsonl" in file.suffixes:
            chunks = _records(chunks, field or "text", file)
        for chunk in chunks:
            data += (tidied(chunk) if tidy else chunk).encode(errors="replace")
        while tidy and len(data) > start and data[-1] == ord("\n"):
            del data[-1]
        if len(data) > start and data[-1] != ord("\n"):
            data += b"\n"
    if not re.search(rb"\S", data):
        names = str(files[0]) + (" and the files beside it are" if files[1:] else " is")
        raise UserError(f"{names} empty. Give a file with some text in it.")
    return Text(data)


def read_lines(file: Path | None, tidy: bool, encoding: str) -> Iterator[list[str]]:
    """The lines of a file or of standard input, as many at a time as have arrived."""
    rest = ""
    for chunk in _decode(file, encoding, "--encoding "):
        whole, newline, rest = (rest + chunk).rpartition("\n")
        if newline:
            yield (tidied(whole + newline) if tidy else whole + newline).split("\n")[:-1]
    if rest := tidied(rest) if tidy else rest:
        yield rest.removesuffix("\n").split("\n")


def tidied(text: str) -> str:
    """Undo the differences that editors and systems make between copies of one text."""
    text = text.replace("\ufeff", "")  # also where files with a BOM were concatenated
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return "\n".join([unicodedata.normalize("NFC", s.rstrip(BLANKS)) for s in text.split("\n")])


def open_binary(file: Path) -> io.BufferedIOBase:
    """Open a file that is plain or, going by its name, compressed."""
    if file.suffix not in COMPRESSED:
        return file.open("rb")
    from xopen import xopen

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


def _decode(file: Path | None, encoding: str, setting: str) -> Iterator[str]:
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
        if not (line := line.strip().removeprefix("\ufeff")):
            continue
        try:
            yield json.loads(line)[field].removesuffix("\n") + "\n"
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise UserError(
                f'{file}, line {number}, is not a JSON object with text under "{field}". '
                "Name the field that holds the text: data.field=NAME"
            ) from None


def _lines(chunks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split("\n")
        yield from whole
    yield rest
