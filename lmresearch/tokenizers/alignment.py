"""Where each token lies in a text that the tokens do not spell exactly."""

import re

BLANKS = re.compile(rb"[^\S\n]*")
PIECE = re.compile(rb"[\w\x80-\xff]+|\S|")  # a word, a mark, or nothing at a line's end


def aligned_ends(spellings: list[bytes], is_unknown: list[bool], text: bytes) -> list[int]:
    """The offset in `text` just past each token.

    A token that does not match, as when accents were dropped, takes the rest of its word. So a
    mistake never reaches past that word, or at the worst past its line.
    """
    text, at, ends = text.lower(), 0, []
    for spelling, unknown in zip(spellings, is_unknown, strict=True):
        *lines, tail = spelling.lower().split(b"\n")
        for _ in lines:
            at = text.find(b"\n", at) + 1 or len(text)
        start, letters = _past(BLANKS, text, at), tail.strip()
        if not letters:
            at = min(start, at + len(tail))
        elif text.startswith(letters, start):
            at = start + len(letters)
        elif unknown or start == at or tail[:1].isspace():
            at = _past(PIECE, text, start)
        ends.append(at)
    return ends


def _past(pattern: re.Pattern[bytes], text: bytes, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
