"""The one reader: from files, as people save them, to documents of UTF-8 text."""

import dataclasses
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from lmresearch.corpus import tables
from lmresearch.corpus.decoding import NotText, decoded_chunks, require_encoding
from lmresearch.corpus.finding import (
    JSON_LINES,
    TABLES,
    InputFile,
    Skipped,
    describe_skipped,
    find_files,
    reason_to_skip,
    some_of,
)
from lmresearch.corpus.layout import without_splits
from lmresearch.corpus.text import Text
from lmresearch.corpus.tidying import Tidy, plain_lines, tidied, untouched, without_markers
from lmresearch.support.console import note, progress_of_bytes
from lmresearch.support.errors import UserError
from lmresearch.support.files import cache_folder

IN_MEMORY_BYTES = 1 << 26  # of text; more goes to a temporary file in the cache's folder


class Documents(NamedTuple):
    """A text, with where its files and documents end. A document is a record, or a plain file."""

    text: Text
    names: list[str]  # of the files
    file_ends: np.ndarray
    document_ends: np.ndarray  # each after the document's last line that is not blank


@dataclasses.dataclass(frozen=True)
class Reader:
    tidy: Tidy = tidied
    encoding: str = "utf-8"
    field: str | None = None  # None: "text"
    markers: bool = False  # whether `<s>` and `</s>` around a line are dropped
    detect: bool = True  # whether JSON, CSV and TSV files are tables, rather than plain text
    inherited: frozenset[str] = frozenset()  # settings of a run, which this file need not share
    setting: str = "--{} "  # how the user names a setting, for messages

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> Self:
        """The reader of a job with these `data` settings."""
        tidy = plain_lines if data.get("pads_lines") else tidied
        settings = {
            key: data[key] for key in ("encoding", "field", "markers", "detect") if key in data
        }
        return cls(tidy if data.get("tidy", True) else untouched, **settings)

    def cleaned(self, text: str) -> str:
        return without_markers(self.tidy(text)) if self.markers else self.tidy(text)

    def find(self, pattern: str | Path, setting: str, skipped: Skipped) -> list[InputFile]:
        """The files to read. What is left out is added to `skipped`."""
        require_encoding(self.encoding, self.setting.format("encoding"))
        files = []
        for file in find_files(pattern, setting, skipped):
            if reason := reason_to_skip(file, self.encoding, self.detect):
                skipped.setdefault(reason, []).append(str(file.name))
            else:
                files.append(file)
        if self._wants_tables and any(file.format in TABLES for file in files):
            if plain := [str(file.name) for file in files if file.format not in TABLES]:
                skipped["not a table"] = plain
            files = [file for file in files if file.format in TABLES]
        if not files:
            raise UserError(f"{pattern} holds no text. {' '.join(describe_skipped(skipped))}")
        return files

    def _one_text(self, pattern: str | Path, setting: str, skipped: Skipped) -> list[InputFile]:
        files = self.find(pattern, setting, skipped)
        if self.detect:
            files = without_splits(files, skipped, str(pattern))
        if not files[0].was_named:
            note(f"Reading {some_of([str(file.name) for file in files])}")
        return files

    def text(self, pattern: str | Path, setting: str) -> Text:
        """All that a path, folder or glob holds."""
        skipped: Skipped = {}
        text = self.read(self._one_text(pattern, setting, skipped), skipped).text
        for line in describe_skipped(skipped):
            note(line)
        return text

    def lines(self, pattern: str | Path | None) -> Iterator[list[str]]:
        """Of files or, without any, of standard input: as many at a time as have arrived."""
        skipped: Skipped = {}
        files: list[Any] = self._one_text(pattern, "FILE", skipped) if pattern else [None]
        for file in files:
            rest = ""
            for chunk, _ in self._chunks(file, skipped, may_skip=len(files) > 1):
                *whole, rest = (rest + chunk).split("\n")
                if whole:
                    yield whole
            if rest:
                yield [rest]
        for line in describe_skipped(skipped):
            note(line)

    def column(self, file: InputFile, field: str) -> list[Any] | None:
        """Each record's value in a table, or None if the file has no such field."""
        try:
            parts = [*dataclasses.replace(self, field=field, detect=True)._parts(file)]
        except tables.NoSuchField:
            return None
        return None if any(isinstance(part, str) for part in parts) else [*chain(*parts)]

    def read(self, files: list[InputFile], skipped: Skipped) -> Documents:
        """The files, one after another. Memory does not grow with their size."""
        with suppress(OSError):
            cache_folder().mkdir(parents=True, exist_ok=True)
        out = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES, dir=str(cache_folder()))  # noqa: SIM115
        names, file_ends, total, done = [], [], sum(file.size for file in files), 0
        with tempfile.TemporaryFile() as ends, progress_of_bytes("reading", total) as show:
            for file in files:
                start = content_end = out.tell()
                has_words = is_plain = False
                for chunk, line_counts in self._chunks(file, skipped, may_skip=len(files) > 1):
                    data, at = chunk.encode(errors="replace"), out.tell()
                    if line_counts is not None:
                        ends.write(at + _document_ends(data, line_counts))
                    out.write(data)
                    if content := len(data.rstrip(b"\n")):
                        content_end, has_words = at + content, has_words or not data.isspace()
                    is_plain = line_counts is None
                    show(done + min(file.size, out.tell() - start))
                # A file ends with a line end. When tidied, it ends with no more than one.
                if self.tidy is tidied or content_end == out.tell():
                    out.truncate(out.seek(content_end))
                    out.write(b"\n" * (content_end > start))
                if has_words:
                    if is_plain:
                        ends.write(np.array([content_end + 1], np.int64))
                    names.append(str(file.name))
                    file_ends.append(out.tell())
                done += file.size
            if not names:
                others = " and the files beside it are" if files[1:] else " is"
                empty = f"{files[0].path}{others} empty. Give a file with some text in it."
                reasons = " ".join(describe_skipped(skipped))
                raise UserError(f"Found no text. {reasons}" if reasons else empty)
            ends.flush()
            return Documents(Text(out), names, np.array(file_ends), np.memmap(ends, np.int64, "r"))

    def _chunks(
        self, file: InputFile | None, skipped: Skipped, may_skip: bool
    ) -> Iterator[tuple[str, list[int] | None]]:
        """Cleaned text and, if it comes from a table, the number of lines in each record."""
        name = file.path if file else "The input"
        try:
            missing = 0
            for part in self._parts(file):
                if isinstance(part, str):
                    yield self.cleaned(part), None
                    continue
                records = [value for value in part if isinstance(value, str)]
                if len(records) < len(part):
                    records = [
                        text for value in part if (text := self._as_text(value, name)) is not None
                    ]
                missing += len(part) - len(records)
                yield self._joined(records)
            if missing:
                where = f"{missing:,} records of {file.name if file else 'the input'}"
                skipped.setdefault(f'no "{self._field}"', []).append(where)
        except NotText as error:
            if not may_skip:
                raise
            raise UserError(
                f"{error}\nIf the files differ in their encodings, save them all as UTF-8."
            ) from None
        except tables.NoSuchField as error:
            field, fields = error.args
            known = ", ".join(name[:30] for name in fields[:12]) or "none"
            problem = f'no field "{field}". It has: {known}. {self._hint()}'
            if not (may_skip and file):
                number = "or in a table without a header, its number from 1"
                raise UserError(f"{name} has {problem}, {number}.") from None
            skipped.setdefault(problem, []).append(str(file.name))

    def _as_text(self, value: Any, name: object) -> str | None:
        """A list, such as the turns of a conversation, has a line for each of its texts."""
        if isinstance(value, list):
            texts = [text for item in value if (text := self._as_text(item, name)) is not None]
            return "\n".join(texts) if texts else None
        if value is None or value != value:  # pandas writes NaN where there is no value
            return None
        if isinstance(value, dict):
            inner = f"{self.setting.format('field')}{self._field}.KEY"
            raise UserError(
                f'{name} has the keys {some_of([*value])} under "{self._field}". Name one: {inner}'
            )
        if not isinstance(value, str):
            raise UserError(
                f'{name} has {value!r:.30}, not text, under "{self._field}". {self._hint()}'
            )
        return value

    @property
    def _field(self) -> str:
        return self.field or "text"

    @property
    def _wants_tables(self) -> bool:
        return self.detect and bool(self.field) and "field" not in self.inherited

    def _hint(self) -> str:
        return f"Name the one with the text: {self.setting.format('field')}NAME"

    def _joined(self, records: list[str]) -> tuple[str, list[int]]:
        text = self.cleaned("\n".join([*records, ""]))
        if text.count("\n") == len(records):
            return text, [1] * len(records)
        records = [self.cleaned(record.removesuffix("\n") + "\n") for record in records]
        return "".join(records), [record.count("\n") for record in records]

    def _parts(self, file: InputFile | None) -> Iterator[str | tables.Values]:
        """Chunks of plain text, or batches of a table's values."""

        def read() -> Iterator[str]:
            setting = self.setting.format("encoding")
            # What is typed or piped is UTF-8, whatever the run's own files were.
            is_inherited = "encoding" in self.inherited
            encoding = "utf-8" if is_inherited and not file else self.encoding
            return decoded_chunks(file and file.path, encoding, setting, is_inherited)

        kind = file and file.format
        name, field = file.path if file else "The input", self._field
        if file and kind == ".parquet":
            return tables.parquet(file.path, field)
        if kind in JSON_LINES:
            return tables.json_lines(read(), field, name)
        if self.detect and kind == ".json":
            return tables.json_document(read(), field, name)
        if self.detect and kind in (".csv", ".tsv"):
            return tables.delimited(read, field, name)
        if not self.field:
            return read()
        # Under any other name, a file may still be the table that a field was named for.
        head = [next(rest := read())]
        while "\n" not in head[-1] and "{" in head[0][:9] and (more := next(rest, "")):
            head.append(more)
        if tables.first_record("".join(head)) is not None:
            return tables.json_lines(chain(head, rest), field, name)
        if self._wants_tables or (self.detect and tables.has_header(head[0], field)):
            once = None if file and file.size else [*head, *rest]  # a pipe cannot be read again
            return tables.delimited(lambda: once or read(), field, name)
        return chain(head, rest)


def _document_ends(data: bytes, line_counts: list[int]) -> np.ndarray:
    line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    content_ends = np.where(np.diff(line_ends, prepend=0) > 1, line_ends, 0)
    ends = np.unique(np.maximum.accumulate(content_ends)[np.cumsum(line_counts, dtype=int) - 1])
    return ends[ends > 0].astype(np.int64)
