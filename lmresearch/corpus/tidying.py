"""Undoing the differences that editors and systems make between copies of one text."""

import re
import unicodedata
from collections.abc import Callable

BLANKS = " \t\u00a0"
MARKERS = re.compile(r"^[ \t]*<s>[ \t]*|[ \t]*</s>[ \t]*(?=\r?$)", re.MULTILINE)

Tidy = Callable[[str], str]


def plain_lines(text: str) -> str:
    """Without byte-order marks, and with one kind of line end."""
    text = text.replace("\ufeff", "")  # also where files with a BOM were concatenated
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def tidied(text: str) -> str:
    """Plain lines with composed accents, and no blanks at their ends."""
    lines = plain_lines(text).split("\n")
    return "\n".join([unicodedata.normalize("NFC", line.rstrip(BLANKS)) for line in lines])


def untouched(text: str) -> str:
    return text


def without_markers(text: str) -> str:
    """Drop `<s>` from the start of each line, and `</s>` from its end."""
    return MARKERS.sub("", text)


def has_markers(sample: str) -> bool:
    """Whether most lines have one."""
    lines = [line for line in sample.splitlines() if line.strip()]
    return 2 * sum(bool(MARKERS.search(line)) for line in lines) > len(lines)
