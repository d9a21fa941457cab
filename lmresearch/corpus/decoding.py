"""From a file's bytes to text, with an error that names the cause if that fails."""

import codecs
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.resources.abc import Traversable
from pathlib import PurePath
from typing import Any

lazy from xopen import xopen

from lmresearch.corpus.text import BLOCK_BYTES
from lmresearch.support.errors import UserError

COMPRESSED = {".gz", ".xz", ".zst", ".bz2"}
UTF16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
HEAD_BYTES = 1 << 13  # by which a binary file is told from text


class NotText(UserError):
    """A file cannot be decoded."""


@contextmanager
def opened(file: Traversable) -> Iterator[Any]:
    """A file's bytes, decompressed if its name says so."""
    suffix = PurePath(file.name).suffix.lower()
    try:
        with file.open("rb") as raw:
            kind: Any = suffix[1:]
            plain = suffix not in COMPRESSED
            with nullcontext(raw) if plain else xopen(raw, "rb", threads=0, format=kind) as stream:
                yield stream
    except UserError, MemoryError:
        raise
    except Exception as error:  # each compression library has errors of its own
        raise UserError(f"Cannot read {file}: {error}") from error


def byte_chunks(file: Traversable | None) -> Iterator[bytes]:
    """None stands for standard input, of which each chunk is what has arrived."""
    if file is None:
        yield from iter(lambda: sys.stdin.buffer.read1(BLOCK_BYTES), b"")  # type: ignore[union-attr]
        return
    with opened(file) as stream:
        yield from iter(lambda: stream.read(BLOCK_BYTES), b"")


def require_encoding(encoding: str, setting: str) -> None:
    try:
        b"".decode(encoding), "".encode(encoding), codecs.getincrementaldecoder(encoding)
    except LookupError:
        raise UserError(f"{setting}{encoding} is not an encoding. Try cp1252.") from None


def is_binary(head: bytes, encoding: str) -> bool:
    has_nul = "\0" in head.decode(encoding, "ignore") and not head.startswith(UTF16_MARKS)
    return has_nul or head.startswith(b"%PDF-")


def decoded_chunks(
    file: Traversable | None, encoding: str, setting: str, is_inherited: bool = False
) -> Iterator[str]:
    """Chunks that end at a line end or, in a very long line, after a word.

    `setting` is how the user would name another encoding, as in "data.encoding=". If the encoding
    is only inherited from a run, a file that says something else as valid UTF-8 is refused.
    """
    require_encoding(encoding, setting)
    decoder, lines, pending = codecs.getincrementaldecoder(encoding)(), 1, [""]
    is_doubted = is_inherited and not codecs.lookup(encoding).name.startswith("utf-8")
    name, data, beyond_ascii = file or "The input", b"", 0
    try:
        for data in byte_chunks(file):
            if is_doubted and _reads_otherwise_as_utf8(data, encoding):
                raise UserError(
                    f"{name} looks like UTF-8, but the run's own text is {encoding}. "
                    f"Say which it is: {setting}utf-8"
                )
            if "\0" in (chunk := decoder.decode(data)):
                line = lines + chunk.count("\n", 0, chunk.index("\0"))
                raise UnicodeError(f"a NUL on line {line}")
            lines, beyond_ascii = lines + chunk.count("\n"), beyond_ascii + len(data) - len(chunk)
            end = chunk.rfind("\n") + 1 or len(chunk.rpartition(" ")[0].rstrip())
            if end:
                yield "".join([*pending, chunk[:end]])
                pending = []
            pending.append(chunk[end:])
        yield "".join([*pending, decoder.decode(b"", final=True)])
    except UnicodeError as error:
        where = str(error)
        if isinstance(error, UnicodeDecodeError):
            line = lines + error.object.count(b"\n", 0, error.start)
            where = f"byte 0x{error.object[error.start]:02x} on line {line}"
        advice = _advice(data, encoding, setting, beyond_ascii)
        raise NotText(f"{name} is not {encoding.upper()} text ({where}). {advice}") from None


def _reads_otherwise_as_utf8(data: bytes, encoding: str) -> bool:
    text, _ = codecs.utf_8_decode(data, "replace", False)  # a character may be cut at the end
    is_utf8 = "\ufffd" not in text and "\0" not in text
    return is_utf8 and not data.decode(encoding, "replace").startswith(text)


def _advice(data: bytes, encoding: str, setting: str, valid_before: int) -> str:
    """On the chunk that failed. `valid_before` counts the bytes beyond ASCII that did not."""
    head, text = data[:HEAD_BYTES], data.decode(errors="surrogateescape")
    if head.startswith(UTF16_MARKS):
        return f"Name its encoding: {setting}utf-{32 if head[2:4] == bytes(2) else 16}"
    if (odd := head[1::2].count(0)) > len(head) / 4 > head[::2].count(0) and odd > 1:
        return f"If it is UTF-16, say so: {setting}utf-16-le"
    if is_binary(head, "latin-1") or b"\0" in data:
        return (
            "It holds binary data. Unpack an archive, and save a document or a spreadsheet as text."
        )
    broken = sum("\udc80" <= character <= "\udcff" for character in text)
    valid = valid_before + len(text) - len(text.encode("ascii", "ignore")) - broken
    if not broken and codecs.lookup(encoding).name != "utf-8":
        return f"Name its encoding: {setting}utf-8"
    if valid >= max(broken, 1):
        return (
            "The rest of it is, so that byte is damaged. Mend the line, or use: iconv -c -f utf-8"
        )
    if broken > len(text) / 5 or "\ufffd" in data.decode("cp1252", "replace"):
        return f"Name its encoding, such as {setting}cp1251, shift_jis or gb18030"
    return f"Name its encoding: {setting}cp1252, or mend that byte if it is damaged."
