"""The contexts under which caches count. Each gives every position a 64-bit key.

A stored gate was fitted to these lists, so a new list needs a new name.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lmresearch.support.kernels import int64, kernel
from lmresearch.support.strings import Strings

PRIME = 0x2545F4914F6CDD1D
# How many of the last training tokens a cache covers. Models already know the short contexts.
NEAREST, NEAR, MIDDLE, FAR = 1 << 15, 1 << 19, 1 << 22, 1 << 25


class Stream(NamedTuple):
    """A text as contexts see it. The key at position t may depend on `inputs[: t + 1]` only."""

    inputs: np.ndarray  # the token before each position, int32; `eos` before the first
    eos: int
    restart: int  # the input at which a new text starts: `eos`, or -1 for none
    letters: np.ndarray  # see `letters_of`


class Context(NamedTuple):
    keys: Callable[..., np.ndarray]  # of a Stream and then the arguments
    arguments: tuple[int, ...]
    reach: int
    decay: float = 0.85  # of an occurrence's weight, with each later occurrence


BLANK, MARK = -1, 0


def letters_of(tokens: Strings) -> np.ndarray:
    """For each token: above 0 and the same in either case if it is a part of a word."""
    ids: dict[str, int] = {}

    def letter(token: str) -> int:
        if token.isalnum() or token == "_":
            return ids.setdefault(token.lower(), len(ids) + 1)
        return BLANK if token in (" ", "\t") else MARK

    return np.array([letter(token.decode(errors="replace")) for token in tokens.tolist()], np.int32)


@kernel
def ngram(stream: Stream, length: int, skipped: int) -> np.ndarray:
    """`length` tokens, which end `skipped` tokens before the last one. It is a rolling hash."""
    inputs, keys = stream.inputs, np.empty(len(stream.inputs), np.int64)
    key, start, oldest = int64(0), 0, int64(1)
    for _ in range(length):
        oldest *= PRIME
    for t in range(len(inputs)):
        if inputs[t] == stream.restart:
            key, start = int64(0), t
        if t - skipped >= start:
            key = key * PRIME + inputs[t - skipped] + 1
        if t - skipped - length >= start:
            key -= oldest * (inputs[t - skipped - length] + 1)
        keys[t] = key
    return keys


@kernel
def words(stream: Stream, earlier: int) -> np.ndarray:
    """The word so far, or else the last mark, with up to two `earlier` words. Case is ignored."""
    keys = np.empty(len(stream.inputs), np.int64)
    word = previous = before_that = int64(0)
    for t, token in enumerate(stream.inputs):
        if token == stream.restart:
            word = previous = before_that = int64(0)
        if stream.letters[token] > 0:
            word = (word + stream.letters[token]) * PRIME
        elif word:
            word, previous, before_that = int64(0), word, previous
        keys[t] = (
            (word or token) + 3 * previous * (earlier > 0) + 65599 * before_that * (earlier > 1)
        )
    return keys


@kernel
def punctuation(stream: Stream) -> np.ndarray:
    """The last four marks, blanks or words, where all words look alike."""
    keys, key = np.empty(len(stream.inputs), np.int64), int64(0)
    for t, token in enumerate(stream.inputs):
        if token == stream.restart:
            key = int64(0)
        if stream.letters[token] <= 0:
            key = key << 16 | token % 0xFFFF + 1
        elif key & 0xFFFF:
            key <<= 16
        keys[t] = key
    return keys


@kernel
def column(stream: Stream) -> np.ndarray:
    """The position in the line, and whether a blank is before it: for wrapped text and tables."""
    keys, start = np.empty(len(stream.inputs), np.int64), 0
    for t, token in enumerate(stream.inputs):
        start = t if token == stream.eos else start
        keys[t] = 2 * (t - start) + (stream.letters[token] == BLANK)
    return keys


@kernel
def above(stream: Stream) -> np.ndarray:
    """The last token, and the one above the target in the line before."""
    inputs, keys, earlier, start = stream.inputs, np.empty(len(stream.inputs), np.int64), 0, 0
    for t, token in enumerate(inputs):
        if token == stream.eos:
            earlier, start = t if token == stream.restart else start, t
        place = earlier + t - start + 1
        keys[t] = token * PRIME + (inputs[place] if place <= start else -1)
    return keys


@kernel
def indentation(stream: Stream) -> np.ndarray:
    """In a line's indentation: its depth so far, with the depth and end of the line before.

    After it: the line's first token and the last one.
    """
    keys = np.empty(len(stream.inputs), np.int64)
    depth, first, last, line_before = 0, -1, 0, int64(0)
    for t, token in enumerate(stream.inputs):
        if token == stream.eos:
            if token == stream.restart:
                line_before = int64(0)
            elif first >= 0:
                line_before = (depth * PRIME + last + 1) * PRIME
            depth, first = 0, -1
        elif first < 0 and stream.letters[token] == BLANK:
            depth += 1
        elif first < 0:
            first = token
        last = token
        keys[t] = line_before + depth if first < 0 else (first + 1) * PRIME - token
    return keys


# The longest come first: the first that has occurred before gives the longest match.
CONTEXTS = {
    "characters": [
        *(Context(ngram, (length, 0), FAR) for length in (40, 18, 10, 7)),
        *(Context(ngram, (length, 0), MIDDLE) for length in (5, 4, 3)),
        *(Context(ngram, (length, 0), NEAR) for length in (2, 1)),
        Context(ngram, (0, 0), NEAREST),
        *(Context(words, (earlier,), MIDDLE) for earlier in (0, 1, 2)),
        Context(ngram, (2, 1), NEAR),
        *(Context(keys, (), NEAR) for keys in (punctuation, column, above, indentation)),
    ],
    "words": [
        *(Context(ngram, (length, 0), FAR) for length in (10, 5, 3)),
        *(Context(ngram, (length, 0), MIDDLE) for length in (2, 1)),
        *(Context(ngram, (0, 0), NEAR, decay) for decay in (0.85, 0.98, 0.998)),
        *(Context(ngram, skip, MIDDLE) for skip in ((1, 1), (2, 1), (1, 2))),
        *(Context(keys, (), NEAR) for keys in (column, above)),
    ],
}
