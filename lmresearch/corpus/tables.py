"""The text in one field of JSON, JSON Lines, CSV, TSV and Parquet files.

Each function gives batches of values, in which None stands for a record without text.
"""

import csv
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.resources.abc import Traversable
from itertools import batched, chain, islice
from typing import Any

import msgspec
lazy from pyarrow.parquet import ParquetFile

from lmresearch.corpus.decoding import opened
from lmresearch.corpus.tidying import plain_lines
from lmresearch.support.errors import UserError
from lmresearch.support.machine import require_memory

BATCH_ROWS = 1024
FIELD_RECORDS = 100_000
HEADER_ROWS = 100  # within which a table's header must be
SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"

Values = list[Any]


class NoSuchField(UserError):
    """The arguments are the field that was wanted, and those that the file has."""


def _whole_lines(chunks: Iterable[str]) -> Iterator[str]:
    """Chunks that each end at a line end, without it."""
    rest: list[str] = []
    for chunk in chain(chunks, "\n"):
        whole, newline, tail = plain_lines(chunk).rpartition("\n")
        if newline:
            yield "".join([*rest, whole])
            rest = []
        rest.append(tail)


def _key(names: Iterable[str], field: str) -> str | None:
    """Headers are typed by hand, so failing an exact match, case and blanks do not count."""
    near = [name for name in names if name.strip().casefold() == field.casefold()]
    return field if field in near else next(iter(near), None)


def _value(record: Any, field: str) -> Any:
    """`a.b` is the field `b` of the field `a`."""
    if isinstance(record, list):
        return [_value(item, field) for item in record]
    if not isinstance(record, dict):
        return record  # a list of plain strings has no fields
    if key := _key(record, field):
        return record[key]
    outer, _, inner = field.partition(".")
    return _value(record.get(outer), inner) if inner else None


def _values(batches: Iterable[list[Any]], field: str) -> Iterator[Values]:
    """Raises NoSuchField if none of the first `FIELD_RECORDS` records has the field."""
    names: dict[str, None] = {}
    searched, is_found = 0, False
    for records in filter(None, batches):
        try:
            values, is_found = [record[field] for record in records], True
        except KeyError, TypeError:
            values = [_value(record, field) for record in records]
            is_found = is_found or any(value is not None for value in values)
            names |= dict.fromkeys(*r for r in records[:9] if isinstance(r, dict))
        if not is_found and (searched := searched + len(records)) > FIELD_RECORDS:
            break
        yield values
    if searched and not is_found:
        raise NoSuchField(field, [*names])


def json_lines(chunks: Iterable[str], field: str, name: object) -> Iterator[Values]:
    def batches() -> Iterator[list[Any]]:
        decoder, before = msgspec.json.Decoder(), 0
        for chunk in _whole_lines(chunks):
            try:
                records = decoder.decode_lines(chunk)
            except ValueError, RecursionError:  # Python's own parser takes NaN, and names the line
                lines = enumerate(chunk.split("\n"), before + 1)
                records = [_parsed(line, f"{name}, line {i},") for i, line in lines if line.strip()]
            if records and not before and isinstance(records[0], list):
                raise UserError(f"{name} holds a list, not a record to a line. Name it .json")
            yield records
            before += chunk.count("\n") + 1

    return _values(batches(), field)


def _parsed(text: str, name: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not valid JSON: {error}.") from None


def first_record(chunk: str) -> dict[str, Any] | None:
    """The object on the first line, if there is one."""
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(plain_lines(chunk).lstrip().partition("\n")[0]), dict):
            return found
    return None


def json_document(chunks: Iterable[str], field: str, name: object) -> Iterator[Values]:
    """A list of records, an object that holds one, or JSON Lines under the name `.json`."""
    parts, size = _whole_lines(chunks), 0
    whole = [next(filter(str.strip, parts), ""), *islice(parts, 1)]
    if first_record(whole[0]) is not None and "\n" in "\n".join(whole).strip():
        return json_lines((part + "\n" for part in chain(whole, parts)), field, name)
    for part in parts:
        whole.append(part)
        require_memory(8 * (size := size + len(part)), f"Reading {name}", "Save it as JSON Lines.")
    found = _parsed("\n".join(whole).strip() or "[]", name)
    if isinstance(found, dict):
        lists = [value for value in found.values() if isinstance(value, list)]
        if isinstance(column := _value(found, field), list | dict):  # stored column by column
            found = [*column.values()] if isinstance(column, dict) else column
        elif column is None and len(lists) == 1 and all(isinstance(x, dict) for x in lists[0]):
            found = lists[0]
    records = found if isinstance(found, list) else [found]
    return _values(map(list, batched(records, BATCH_ROWS, strict=False)), field)


def delimited(read: Callable[[], Iterable[str]], field: str, name: object) -> Iterator[Values]:
    """CSV or TSV. `read` gives the file's text from its start."""

    def rows(quoting: Any = csv.QUOTE_MINIMAL) -> Any:
        return csv.reader(
            islice(lines(), skip, None),
            delimiter=separator,
            quoting=quoting,
            skipinitialspace=is_spaced,
            strict=True,
        )

    def lines() -> Iterator[str]:
        return (line + "\n" for chunk in _whole_lines(read()) for line in chunk.split("\n"))

    limit = csv.field_size_limit(2**31 - 1)
    try:
        if not "".join(head := [*islice(lines(), HEADER_ROWS)]).strip():
            return
        skip, separator, header, column = _header(head, field)
        is_spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
        header = [cell.lstrip(" ") for cell in header] if is_spaced else header
        may_be_unquoted = separator in ("\t", NO_SEPARATOR)
        is_unquoted = may_be_unquoted and _quotes_are_text(rows(), rows(csv.QUOTE_NONE))
        reader = rows(csv.QUOTE_NONE) if is_unquoted else rows()

        def values() -> Iterator[str | None]:
            for row in reader:
                if header and len(row) > len(header) and any(row[len(header) :]):
                    raise csv.Error("it has more cells than the header. Quote its text")
                # Spreadsheets save empty rows, and joined files repeat their header.
                if len(row) == 1 or (any(row) and row != header):
                    yield row[column] if column < len(row) else None

        yield from map(list, batched(values(), BATCH_ROWS, strict=False))
    except csv.Error as error:
        raise UserError(f"Cannot read {name}, line {skip + reader.line_num}: {error}.") from None
    finally:
        csv.field_size_limit(limit)


def _quotes_are_text(quoted: Any, unquoted: Iterable[list[str]]) -> bool:
    """As in many TSV files: quoting either fails, or joins lines that are each a whole row."""
    try:
        joins_lines = sum(1 for _ in quoted) < quoted.line_num
    except csv.Error:
        return True
    widths = {len(row) if row[0] else 0 for row in unquoted if any(row)} if joins_lines else ()
    return len(widths) == 1 and min(widths) > 1


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator), [])


def _header(lines: list[str], field: str) -> tuple[int, str, list[str], int]:
    """How many lines come before the data; the separator; the header; and the field's column."""
    tables = {s: [_cells(line, s) for line in lines] for s in SEPARATORS}
    headers = [
        (i + 1, separator if len(cells) > 1 else NO_SEPARATOR, cells, cells.index(key))
        for separator, rows in tables.items()
        for i, cells in enumerate(rows)
        if (key := _key(cells, field)) and (i == 0 or not _is_data(rows[i - 1], cells))
    ]
    if headers and not field.isdecimal():  # a title has fewer cells than the header
        return min(headers, key=lambda header: (-sum(map(bool, header[2])), header[0]))
    # The separator is the one that cuts most lines alike.
    shapes = Counter((s, len(cells)) for s, rows in tables.items() for cells in rows if cells[1:])
    separator, width = max(shapes, key=shapes.__getitem__, default=(NO_SEPARATOR, 1))
    if field.isdecimal() and 0 < int(field) <= width:  # a column's number, where there is no header
        return 0, separator, [], int(field) - 1
    full = (cells for cells in tables.get(separator, ()) if len(cells) == width and all(cells[1:]))
    raise NoSuchField(field, next(full, [lines[0].strip()]))


def has_header(chunk: str, field: str) -> bool:
    """Whether the first line has several cells, of which one is the field's name."""
    line = plain_lines(chunk[:10_000]).partition("\n")[0]
    rows = (_cells(line, separator) for separator in SEPARATORS)
    return not field.isdecimal() and any(cells[1:] and _key(cells, field) for cells in rows)


def _is_data(above: list[str], cells: list[str]) -> bool:
    """Whether a row that holds the field's name is data, and not a header below a title."""
    has_number = any(cell.strip().isdecimal() for cell in cells)
    return has_number or sum(map(bool, above)) >= sum(map(bool, cells)) > 1


def parquet(file: Traversable, field: str) -> Iterator[Values]:
    try:
        open_parquet = ParquetFile
    except ImportError:
        raise UserError(
            f'{file} needs pyarrow. In the checkout: pip install ".[parquet]"'
        ) from None
    with opened(file) as stream:
        table = open_parquet(stream, buffer_size=1 << 20, pre_buffer=False)
        names, (outer, _, inner) = table.schema_arrow.names, field.partition(".")
        if not (key := _key(names, field)) and outer not in names:
            raise NoSuchField(field, names)
        for batch in table.iter_batches(BATCH_ROWS, columns=[key or outer], use_threads=False):
            values = batch.column(0).to_pylist()
            yield values if key else [_value(value, inner) for value in values]
