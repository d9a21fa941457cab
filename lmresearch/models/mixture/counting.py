"""Caches that count what has followed a context, in the training text and in the text so far."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from lmresearch.models.mixture.contexts import CONTEXTS, PRIME, Context, Stream
from lmresearch.models.mixture.experts import ABSENT, UNIT, Experts, Predictions, text_starts
from lmresearch.support.kernels import frozen, int64, kernel
from lmresearch.support.machine import parallel_map, thread_count

# An entry is a hash of a key above a position, so sorting puts a context's occurrences in order.
POSITION_BITS = 26
POSITION = (1 << POSITION_BITS) - 1
EXPERTS, FEATURES = ["counts", "recent counts", "latest"], 8  # of each context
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
        return _as_entries(context.keys(stream, *context.arguments))

    def _sorted_entries(self, context: Context, tokens: np.ndarray, by_line: bool) -> np.ndarray:
        entries = self._entries(context, tokens, by_line)
        entries.sort()
        return entries

    @cached_property
    def _indexes(self) -> list[np.ndarray]:
        """For each context, the sorted entries of the training text, with tokens for positions."""

        def index(context: Context) -> np.ndarray:
            covered = self.train[-context.reach :]
            return _with_tokens(self._sorted_entries(context, covered, self._by_line), covered)

        return [*parallel_map(index, self.contexts)]

    def score(self, tokens: np.ndarray, by_line: bool) -> Predictions:
        entries = [*parallel_map(lambda c: self._sorted_entries(c, tokens, by_line), self.contexts)]
        return self._predict(entries, tokens, text_starts(tokens, self.eos, by_line))

    def _predict(
        self, entries: list[np.ndarray], tokens: np.ndarray, starts: np.ndarray
    ) -> Predictions:
        """At the last `len(starts)` positions, given each context's sorted entries."""
        size, vocab_size = len(starts), len(self.letters)
        p = np.empty((size, len(self.names)), np.float32)
        features = np.empty((size, self.feature_count), np.uint8)
        # Each context is counted in small arrays of its own, since it writes all over them.
        own_p = np.full((len(entries), size, len(EXPERTS)), ABSENT, np.float32)
        own_features = np.zeros((len(entries), size, FEATURES), np.uint8)
        matches = np.full(size, -1, np.int32)
        text = tokens.astype(np.int32), starts, matches, vocab_size
        for i, context in enumerate(self.contexts):
            outputs = own_p[i], own_features[i]
            count = partial(_count, self._indexes[i], *text, context.decay, *outputs)
            list(parallel_map(count, _by_key(entries[i])))
        _by_position(own_p, p, 1)
        _by_position(own_features, features, 0)
        p[:, 0] = np.where(matches < 0, ABSENT, matches == tokens[len(tokens) - size :])
        p[:, -1] = 1 / vocab_size
        return Predictions(p, features)

    def step(self, text: np.ndarray, unread: int, state: Any) -> tuple[Predictions, None]:
        tokens, vocab_size = np.append(text, self.eos), len(self.letters)  # any target will do
        p, occurrences = np.zeros((len(self.names), vocab_size), np.float32), []
        p[-1] = 1 / vocab_size
        for i, context in enumerate(self.contexts):
            entries, index = self._entries(context, tokens, False), self._indexes[i]
            lowest = entries[-1] & ~POSITION
            occurrences.append(entries[entries & ~POSITION == lowest])
            first, end = index.searchsorted(lowest), index.searchsorted(lowest | POSITION, "right")
            local = tokens[occurrences[-1][:-1] & POSITION]
            seen = np.append(index[first:end] & POSITION, local)
            recency = context.decay ** np.arange(len(local))[::-1]
            continuations = (seen, None), (local, recency), (seen[-1:], None)
            for row, (ids, weights) in enumerate(continuations, 1 + i * len(EXPERTS)):
                counts = np.bincount(ids, weights, vocab_size)
                p[row] = counts / counts.sum() if len(ids) else ABSENT
        p[0] = next(
            (latest for latest in p[len(EXPERTS) :: len(EXPERTS)] if latest[0] >= 0), ABSENT
        )
        features = self._predict(occurrences, tokens, np.zeros(1, np.int64)).features
        return Predictions(p.T, features), None


def _by_key(entries: np.ndarray) -> list[np.ndarray]:
    """Sorted entries, in a part for each thread. No key is in two parts."""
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


@kernel
def _with_tokens(entries: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    for i, entry in enumerate(entries):
        entries[i] = entry & ~POSITION | tokens[entry & POSITION]
    return entries


@kernel
def _as_entries(keys: np.ndarray) -> np.ndarray:
    for t in range(len(keys)):
        mixed = keys[t] * PRIME
        keys[t] = (mixed ^ mixed >> 31) * PRIME & ~POSITION | t
    return keys


@kernel
def _log(count: int) -> int:
    """About 8 log2(count), read off the bits of a float."""
    return int64(np.float32(count).view(np.int32) >> 20) - 127 * 8


@kernel
def _first_from(index: np.ndarray, low: int, entry: int) -> int:
    """The first place from `low` on that holds at least `entry`. It is usually near."""
    stride = 1
    while low + stride <= len(index) and index[low + stride - 1] < entry:
        low, stride = low + stride, 2 * stride
    while stride := stride // 2:
        if low + stride <= len(index) and index[low + stride - 1] < entry:
            low += stride
    return low


@kernel
def _count(
    index: np.ndarray,
    tokens: np.ndarray,
    starts: np.ndarray,
    matches: np.ndarray,
    vocab_size: int,
    decay: float,
    p: np.ndarray,
    features: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Fill in one context's `p` and `features`, going through each key's occurrences in order.

    `starts` says where each position's text starts. `matches` holds the token that the longest
    match predicts; this context fills it in where it is still -1. Both, like the outputs, may
    cover the last positions only.
    """
    in_train, in_text = np.zeros(vocab_size, np.int32), np.zeros(vocab_size, np.int32)
    weight = np.zeros(vocab_size)
    seen_in_train, seen_in_text = np.empty(vocab_size, np.int32), np.empty(vocab_size, np.int32)
    first_wanted, i, j = len(tokens) - len(starts), 0, 0
    while i < len(entries):
        key = entries[i] >> POSITION_BITS
        j = _first_from(index, j, key << POSITION_BITS)
        train_total, train_distinct, train_run, train_latest = 0, 0, 0, int64(-1)
        while j < len(index) and index[j] >> POSITION_BITS == key:
            token = index[j] & POSITION
            if not in_train[token]:
                seen_in_train[train_distinct] = token
                train_distinct += 1
            in_train[token] += 1
            train_run = train_run + 1 if token == train_latest else 1
            train_total, train_latest, j = train_total + 1, token, j + 1

        while i < len(entries) and entries[i] >> POSITION_BITS == key:  # once for each text
            total, distinct, run, latest = train_total, train_distinct, train_run, train_latest
            text_total, text_distinct, all_weight, next_weight, before = 0, 0, 0.0, 1.0, 0
            while i < len(entries) and entries[i] >> POSITION_BITS == key:
                t = entries[i] & POSITION
                token, row = int64(tokens[t]), t - first_wanted
                if row >= 0 and text_total and before < starts[row]:
                    break
                if row >= 0 and total:
                    if matches[row] < 0:
                        matches[row] = latest
                    match = matches[row]
                    p[row, 0] = (in_train[token] + in_text[token]) / total
                    p[row, 2] = token == latest
                    features[row, 0] = UNIT  # the context has occurred
                    features[row, 1] = _log(total + 1)  # how often
                    features[row, 2] = 3 * _log(min(distinct, 1024))  # with how many tokens
                    features[row, 3] = 3 * _log(min(run, 1024))  # the latest, in a row
                    # How far this context agrees with the longest match.
                    features[row, 4] = UNIT * (in_train[match] + in_text[match]) / total
                    features[row, 5] = UNIT * (latest == match)
                    if text_total:
                        p[row, 1] = weight[token] / all_weight
                        # How often it has occurred in this text, and how lately.
                        features[row, 6] = _log(text_total + 1) * 3 // 2
                        features[row, 7] = (_log(POSITION) - _log(t - before)) // 2

                if not in_text[token]:
                    seen_in_text[text_distinct] = token
                    text_distinct, distinct = text_distinct + 1, distinct + (in_train[token] == 0)
                in_text[token] += 1
                run = run + 1 if token == latest else 1
                total, text_total, latest, before, i = total + 1, text_total + 1, token, t, i + 1
                # Each occurrence outweighs the one before, which spares decaying all the others.
                weight[token] += next_weight
                all_weight, next_weight = all_weight + next_weight, next_weight / decay
                if next_weight > 1e100:
                    for k in range(text_distinct):
                        weight[seen_in_text[k]] /= next_weight
                    all_weight, next_weight = all_weight / next_weight, 1.0
            for k in range(text_distinct):
                in_text[seen_in_text[k]], weight[seen_in_text[k]] = 0, 0.0
        for k in range(train_distinct):
            in_train[seen_in_train[k]] = 0
