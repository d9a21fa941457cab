"""Counting the n-grams of every order, by sorting positions within each history."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmresearch.models.ngram.trie import CHUNK_BITS, Grams, chunks, offsets
from lmresearch.support.errors import UserError
from lmresearch.support.kernels import frozen, int64, kernel, prefetch
from lmresearch.support.machine import memory_bytes, parallel_map, require_memory

MAX_TOKENS = 2**31 - 2
BYTES_PER_TOKEN, BYTES_PER_NGRAM = 36, 24  # at the peak of counting and estimating
SAMPLE_TOKENS = 1 << 21


@dataclass(frozen=True)
class Counts:
    """Index 0 is the unigrams. `raw[n][i]` is how often n-gram i of `levels[n]` occurs."""

    levels: list[Grams]
    raw: list[np.ndarray]
    eos: int
    across_lines: bool

    @cached_property
    def continuation(self) -> list[np.ndarray]:
        """In how many distinct contexts each n-gram occurs, or `raw` where nothing precedes it."""

        def contexts(n: int) -> np.ndarray:
            counts = np.zeros_like(self.raw[n])
            _count_contexts(frozen(self.levels[n + 1].suffix), frozen(self.raw[n]), counts)
            return counts

        return [*parallel_map(contexts, range(len(self.levels) - 1)), self.raw[-1]]


def count_ngrams(
    tokens: np.ndarray, order: int, vocab_size: int, eos: int, across_lines: bool
) -> Counts:
    _require_room(tokens, order, vocab_size, eos, across_lines)
    return _count(tokens, order, vocab_size, eos, across_lines)


def _require_room(tokens: np.ndarray, order: int, vocab_size: int, eos: int, across: bool) -> None:
    remedy = "Lower model.order or data.train_fraction."
    if len(tokens) > MAX_TOKENS:
        raise UserError(
            f"An n-gram counts at most {MAX_TOKENS:,} tokens. Lower data.train_fraction."
        )
    ngrams = order * len(tokens)
    if BYTES_PER_TOKEN * len(tokens) + BYTES_PER_NGRAM * ngrams > memory_bytes():
        # Extrapolate each order from its growth between a sample's first half and its whole.
        size = min(len(tokens), SAMPLE_TOKENS, max(2, 8 * SAMPLE_TOKENS // order))
        half, whole = (
            np.array([*map(len, _count(tokens[:end], order, vocab_size, eos, across).levels)])
            for end in (size // 2, size)
        )
        growth = np.minimum(whole / np.maximum(half, 1), 2) ** np.log2(len(tokens) / size)
        ngrams = int((whole * growth).sum())
    needed = BYTES_PER_TOKEN * len(tokens) + BYTES_PER_NGRAM * ngrams
    require_memory(needed, f"A {order}-gram of {len(tokens):,} tokens", remedy)


def _count(tokens: np.ndarray, order: int, vocab_size: int, eos: int, across_lines: bool) -> Counts:
    # ending[p] is the n-gram that ends at position p, or -1. Position 0 is the start marker.
    ending = np.concatenate([[eos], tokens, [-1]], dtype=np.int32, casting="unsafe")
    groups, positions = np.zeros(vocab_size + 2, np.int32), np.empty(len(tokens) + 1, np.int32)
    _group_by_token(ending, groups, positions)
    groups = groups[:-1]
    levels, raw = [Grams.unigrams(vocab_size)], [np.diff(groups)]
    raw[0][eos] -= 1
    for n in range(2, order + 1):
        grams, count = _extend(ending, positions, groups, is_last=n == order)
        levels.append(grams)
        raw.append(count)
        if n < order:
            groups = offsets(count)
        if n == 2 < order and not across_lines:
            # A bigram that starts a line is the suffix of nothing, so no n-gram crosses a line end.
            ending[positions[groups[grams.first[eos]] : groups[grams.first[eos + 1]]]] = -1
    return Counts(levels, raw, eos, across_lines)


def _extend(
    ending: np.ndarray, positions: np.ndarray, groups: np.ndarray, is_last: bool
) -> tuple[Grams, np.ndarray]:
    """Count the next order, and advance `ending` and `positions` to it.

    History h ends at `positions[groups[h]:groups[h + 1]]`. One sort of packed (history, suffix,
    place) keys, a cache-sized chunk at a time, brings equal n-grams together.
    """
    children = np.zeros(len(groups) - 1, np.int32)

    def count_chunk(chunk: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        low, high = chunk
        places = positions[groups[low] : groups[high]]
        place_bits = CHUNK_BITS if high - low > 1 else 31
        keys = np.empty(len(places), np.int64)
        keys = keys[: _pack(ending, places, groups[low : high + 1], place_bits, keys)]
        keys.sort()
        ends, suffix, count = (np.empty(len(keys), np.int32) for _ in range(3))
        size = _unpack(keys, places, place_bits, ends, suffix, count, children[low:high])
        return ends, suffix[:size], count[:size]

    parts = list(parallel_map(count_chunk, chunks(groups)))
    gram_starts = offsets(np.array([len(part[1]) for part in parts]))
    place_starts = offsets(np.array([len(part[0]) for part in parts]))
    suffix, count = np.empty(gram_starts[-1], np.int32), np.empty(gram_starts[-1], np.int32)
    if not is_last:
        ending.fill(-1)

    def store(i: int) -> None:
        mine = slice(gram_starts[i], gram_starts[i + 1])
        ends, suffix[mine], count[mine] = parts[i]
        if not is_last:
            positions[place_starts[i] : place_starts[i + 1]] = ends
            _number(ends, count[mine], gram_starts[i], ending)

    list(parallel_map(store, range(len(parts))))
    return Grams(offsets(children), suffix), count


@kernel
def _group_by_token(stream: np.ndarray, groups: np.ndarray, positions: np.ndarray) -> None:
    """A counting sort."""
    for p in range(len(positions)):
        groups[stream[p] + 2] += 1
    for token in range(2, len(groups)):
        groups[token] += groups[token - 1]
    for p in range(len(positions)):
        positions[groups[stream[p] + 1]] = p
        groups[stream[p] + 1] += 1


@kernel
def _pack(
    ending: np.ndarray, places: np.ndarray, groups: np.ndarray, place_bits: int, keys: np.ndarray
) -> int:
    for i in range(len(keys)):
        keys[i] = 0
    for h in range(1, len(groups) - 1):  # mark where each history starts
        if groups[h] - groups[0] < len(keys):
            keys[groups[h] - groups[0]] = h
    size = history = 0
    for i in range(len(places)):
        prefetch(ending, places[min(i + 32, len(places) - 1)] + 1)
        history, suffix = max(history, keys[i]), ending[places[i] + 1]
        keys[size] = (history << 31 | suffix) << place_bits | i
        size += suffix >= 0
    return size


@kernel
def _unpack(
    keys: np.ndarray,
    places: np.ndarray,
    place_bits: int,
    ends: np.ndarray,
    suffix: np.ndarray,
    count: np.ndarray,
    children: np.ndarray,
) -> int:
    size, previous, run = 0, -1, 0
    for i in range(len(keys)):
        gram = keys[i] >> place_bits
        new = int64(gram != previous)
        size, previous, run = size + new, gram, (run & (new - 1)) + 1
        suffix[size - 1], count[size - 1] = gram & 0x7FFFFFFF, run
        children[gram >> 31] += new
        ends[i] = places[keys[i] & ((1 << place_bits) - 1)] + 1
    return size


@kernel
def _number(ends: np.ndarray, count: np.ndarray, first_gram: int, ending: np.ndarray) -> None:
    gram = seen = 0
    for i in range(len(ends)):
        prefetch(ending, ends[min(i + 32, len(ends) - 1)])
        ending[ends[i]] = first_gram + gram
        done = int64(seen + 1 == count[gram])
        gram, seen = gram + done, (seen + 1) & (done - 1)


@kernel
def _count_contexts(suffix: np.ndarray, raw: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(suffix)):
        prefetch(counts, suffix[min(i + 32, len(suffix) - 1)])
        counts[suffix[i]] += 1
    for i in range(len(counts)):
        counts[i] = counts[i] if counts[i] else raw[i]
