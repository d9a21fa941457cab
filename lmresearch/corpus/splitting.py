"""Cutting validation and test text out of a training text. The seed never affects it."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from lmresearch.corpus.text import LONG_LINE_BYTES, Span, Text
from lmresearch.support.errors import UserError

HELD_OUT_SHARE = 0.05
MAX_HELD_OUT_BYTES = 5_000_000
PIECES = 32  # of each held-out text
MIN_PIECE_BYTES = 100  # so that a piece gives a model some context
WHOLE_LINE_BYTES = 4096  # a line up to this long is never cut
GOLDEN_RATIO = (5**0.5 - 1) / 2
LINE_END = re.compile(rb"[^\n]\n")  # blank lines go with the line after them

Cuts = dict[str, list[Span]]  # by split


def held_out_size(text: Text) -> int:
    return max(1, min(round(text.size * HELD_OUT_SHARE), MAX_HELD_OUT_BYTES))


def with_training_text(text: Text, cuts: Cuts) -> dict[str, Text]:
    """The text of each split, and under "train" all that is left."""
    edges = [0, *sorted(*span for spans in cuts.values() for span in spans), text.size]
    rest = [*zip(edges[::2], edges[1::2], strict=True)]
    return {split: text.select(spans) for split, spans in ({"train": rest} | cuts).items()}


def tail(text: Text, splits: Sequence[str], name: str) -> Cuts:
    """One piece for each of `splits`, in their order, at the end of the text."""
    size, cuts = held_out_size(text), {}
    target = end = text.size
    for split in reversed(splits):
        target = max(target - size, end - MAX_HELD_OUT_BYTES)
        if not (start := cut_near(text, max(1, min(target, end - 1)), end, slack=size)):
            raise UserError(
                f"{name} is too short to split into training, validation and test text. Give "
                "data.valid_path and data.test_path, or train on all of it with data.split=none."
            )
        cuts[split], end = [(start, end)], start
    return cuts


def spread(text: Text, splits: Sequence[str], name: str, document_ends: Any = ()) -> Cuts:
    """Pieces from all through the text, which the splits take in turn."""
    size, cuts = held_out_size(text), Cuts({split: [] for split in splits})
    pieces, taken, end = max(1, min(PIECES, size // MIN_PIECE_BYTES)), dict.fromkeys(splits, 0), 0
    stretch = text.size / max(1, pieces * len(splits))
    for i, split in enumerate([*splits] * pieces):
        # Each piece lies elsewhere in its stretch, so that none falls in step with a pattern.
        offset = ((i + 1) * GOLDEN_RATIO % 1) * max(0, stretch - size / pieces)
        start = max(end, _enclosing_span(text, int(i * stretch + offset), size, document_ends)[1])
        wanted = start + size * (i // len(splits) + 1) // pieces - taken[split]
        around = _enclosing_span(text, min(max(wanted, start), text.size), size, document_ends)
        if (nearest := min(around, key=lambda cut: abs(cut - wanted))) > start:
            cuts[split].append((start, end := nearest))
            taken[split] += end - start
    # A text of a few lines has no room for that.
    return cuts if all(cuts.values()) else tail(text, splits, name)


def _enclosing_span(text: Text, position: int, size: int, document_ends: Any) -> Span:
    """The document around `position` or, if that is large beside a held-out text of `size` bytes,
    the line. Inside a long line, it is an empty span at the next word."""
    i = bisect_right(document_ends, position)
    if i < len(document_ends):
        start, end = int(document_ends[i - 1]) if i else 0, int(document_ends[i])
        if end - start <= size / 8:
            return start, end
    reach = max(size // 4, WHOLE_LINE_BYTES)
    low = max(0, position - reach)
    window, at = text.read(low, position + reach), position - low
    before = len(window[: max(0, window.rfind(b"\n", 0, at))].rstrip(b"\n"))
    found = LINE_END.search(window, max(0, at - 1))
    start, end = low + before + bool(before), low + (found.end() if found else len(window))
    if end - start <= reach:
        return start, end
    cut = at + 1 + found.start() if (found := re.search(rb"[ \n]", window[at : at + 256])) else at
    while cut < len(window) and window[cut] & 0xC0 == 0x80:  # inside a character
        cut += 1
    return low + cut, low + cut


def cut_near(text: Text, target: int, end: int, slack: int) -> int:
    """Where to cut the first `end` bytes near `target`, leaving text on both sides; 0 if nowhere.

    A line start is best, then a word start, then any character.
    """
    reach = min(max(slack // 2, 256), LONG_LINE_BYTES)
    low = max(0, target - reach)
    window = text.read(low, min(end, target + reach)).rstrip()
    for separator in b"\n", b" ":
        after = window.find(separator, max(0, target - low - 1))
        found = after if after >= 0 else window.rfind(separator)
        if found >= 0 and low + found > 0:
            return low + found + 1
    target = min(target, end - 1, low + len(window) - 1 if window else end)
    while target > 0 and text.read(target, target + 1)[0] & 0xC0 == 0x80:  # inside a character
        target -= 1
    return target
