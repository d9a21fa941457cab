"""Caches that count what has followed a context, in the training text and in the text so far."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from lmresearch.models.mixture.contexts import CONTEXTS, Context, Stream
from lmresearch.models.mixture.experts import ABSENT, Experts, Predictions
from lmresearch.models.mixture.occurrences import (
    EXPERTS,
    FEATURES,
    POSITION,
    POSITION_BITS,
    as_entries,
    count_continuations,
    with_tokens,
)
from lmresearch.models.streams import text_starts
from lmresearch.support.kernels import frozen, kernel
from lmresearch.support.machine import parallel_map, thread_count

THREAD_TOKENS = 1 << 13  # fewer are not worth a thread


class CountingCaches(Experts):
    """The longest match, a uniform distribution, and three experts for each context seen before.

    Those are the relative frequencies of its continuations in `train` and the text so far; those
    in the text so far, with the recent ones weighted up; and all mass on the latest one.
    """

    def __init__(
        self, contexts: str, train: np.ndarray, letters: np.ndarray, eos: int, by_line: bool
    ) -> None:
        """`contexts` is a key of CONTEXTS. With `by_line`, each training line is its own text."""
        self.contexts, self.letters, self.eos = CONTEXTS[contexts], frozen(letters), eos
        self.train = frozen(train[-max(context.reach for context in self.contexts) :])
        self._by_line, self.feature_count = by_line, FEATURES * len(self.contexts)
        self.names = ["longest match", *EXPERTS * len(self.contexts), "uniform"]

    def _entries(self, context: Context, tokens: np.ndarray, by_line: bool) -> np.ndarray:
        inputs = np.concatenate([[self.eos], tokens[:-1]], dtype=np.int32)[: len(tokens)]
        stream = Stream(inputs, self.eos, self.eos if by_line else -1, self.letters)
        return as_entries(context.keys(stream, *context.arguments))

    def _sorted_entries(self, context: Context, tokens: np.ndarray, by_line: bool) -> np.ndarray:
        entries = self._entries(context, tokens, by_line)
        entries.sort()
        return entries

    @cached_property
    def _indexes(self) -> list[np.ndarray]:
        """For each context, the sorted entries of the training text, with tokens for positions."""

        def index(context: Context) -> np.ndarray:
            covered = self.train[-context.reach :]
            return with_tokens(self._sorted_entries(context, covered, self._by_line), covered)

        return [*parallel_map(index, self.contexts)]

    def score(self, tokens: np.ndarray, by_line: bool) -> Predictions:
        entries = [*parallel_map(lambda c: self._sorted_entries(c, tokens, by_line), self.contexts)]
        starts = text_starts(tokens, self.eos, by_line)
        no_distributions = np.zeros((len(entries), len(EXPERTS), 0), np.float32)
        own_p, features, matches = self._count(entries, tokens, starts, no_distributions)
        p = np.empty((len(tokens), len(self.names)), np.float32)
        _by_position(own_p, p, 1)
        p[:, 0] = np.where(matches < 0, ABSENT, matches == tokens)
        p[:, -1] = 1 / len(self.letters)
        return Predictions(p, features)

    def step(self, text: np.ndarray, unread: int, state: Any) -> tuple[Predictions, None]:
        tokens, vocab_size = np.append(text, self.eos), len(self.letters)  # any target will do
        each = (self._entries(context, tokens, False) for context in self.contexts)
        occurrences = [own[own >> POSITION_BITS == own[-1] >> POSITION_BITS] for own in each]
        p = np.full((len(self.names), vocab_size), ABSENT, np.float32)
        of_contexts = p[1:-1].reshape(len(self.contexts), len(EXPERTS), vocab_size)
        _, features, (match,) = self._count(occurrences, tokens, np.zeros(1, int), of_contexts)
        if match >= 0:
            p[0] = np.arange(vocab_size) == match
        p[-1] = 1 / vocab_size
        return Predictions(p.T, features), None

    def _count(
        self,
        entries: list[np.ndarray],
        tokens: np.ndarray,
        starts: np.ndarray,
        distributions: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At the last `len(starts)` positions, given each context's sorted entries.

        Returns probabilities (contexts, positions, EXPERTS), the gate's features, and the token
        that the longest match predicts or -1. See `count_continuations`.
        """
        size = len(starts)
        # Each context is counted in small arrays of its own, since it writes all over them.
        p = np.full((len(entries), size, len(EXPERTS)), ABSENT, np.float32)
        own_features = np.zeros((len(entries), size, FEATURES), np.uint8)
        matches = np.full(size, -1, np.int32)
        text = tokens.astype(np.int32), starts, matches, len(self.letters)
        for i, context in enumerate(self.contexts):
            outputs = p[i], own_features[i], distributions[i]
            count = partial(count_continuations, self._indexes[i], *text, context.decay, *outputs)
            list(parallel_map(count, _by_key(entries[i])))
        features = np.empty((size, self.feature_count), np.uint8)
        _by_position(own_features, features, 0)
        return p, features, matches


def _by_key(entries: np.ndarray) -> list[np.ndarray]:
    """Sorted entries, in a part for each thread. No key is in two parts."""
    if len(entries) < THREAD_TOKENS:
        return [entries]
    parts = min(thread_count(), 1 + len(entries) // THREAD_TOKENS)
    middles = entries[np.arange(1, parts) * len(entries) // parts]
    return np.split(entries, entries.searchsorted(middles & ~POSITION))


@kernel
def _by_position(source: np.ndarray, out: np.ndarray, offset: int) -> None:
    """From (contexts, positions, n) to `out` (positions, offset + contexts * n)."""
    contexts, positions, n = source.shape
    for t in range(positions):
        for i in range(contexts):
            for j in range(n):
                out[t, np.uint64(offset + i * n + j)] = source[i, t, j]
