"""From counts, through a smoother's formula, to a probability and a back-off weight per n-gram."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from lmresearch.models.ngram.counts import Counts
from lmresearch.models.ngram.model import Table
from lmresearch.models.ngram.trie import Grams, chunks, match
from lmresearch.support.kernels import frozen, kernel, prefetch
from lmresearch.support.machine import parallel_map

COUNT_CLASSES = 16  # counts of counts are kept for counts below this


@dataclass
class Level:
    """Some histories of one order, with all the n-grams seen after them."""

    order: int
    is_top: bool
    vocab_size: int
    count: np.ndarray  # for each n-gram, at least 1
    history: np.ndarray  # for each n-gram, its index in the arrays of histories
    continuations: np.ndarray  # for each history, how many distinct words follow it
    starts_line: np.ndarray  # for each history

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each history, the sum of `values` over its n-grams."""
        totals = np.zeros(len(self.continuations))
        _add_up(self.history, frozen(values.astype(np.float64, copy=False)), totals)
        return totals

    @cached_property
    def history_count(self) -> np.ndarray:
        return self.total(self.count)

    def mine(self, setting: Any) -> Any:
        """This order's value of a setting that is given once or for each order."""
        return of_order(setting, self.order)


class Estimate(NamedTuple):
    """P(w | h) = kept(h, w) + reserved(h) * P(w | h without its first word)."""

    kept: np.ndarray  # for each n-gram
    reserved: np.ndarray  # for each history


@dataclass
class Evidence:
    """What a smoother's settings may be fitted on."""

    counts: list[np.ndarray]  # for each order, as the smoother counts
    source: Counts
    valid: np.ndarray
    used_validation: bool = False

    @property
    def order(self) -> int:
        return len(self.counts)

    @property
    def vocab_size(self) -> int:
        return len(self.counts[0])

    def counts_of_counts(self) -> list[np.ndarray]:
        """For each order, how many n-grams occur 0, 1, 2, ... times."""

        def histogram(counts: np.ndarray) -> np.ndarray:
            found = np.zeros(COUNT_CLASSES + 1)
            _histogram(frozen(counts), found)
            return found[:-1]

        return list(parallel_map(histogram, self.counts))

    def held_out(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each order and validation token: c(h, w), c(h), and whether h starts a line."""
        self.used_validation = True
        levels, stream = self.source.levels, np.append(self.source.eos, self.valid[:1_000_000])
        count, history_count = np.zeros((2, self.order, len(stream) - 1))
        starts_line = np.zeros(count.shape, bool)
        for n, (history, gram) in enumerate(match(levels, stream)):
            seen, first = history[history >= 0], levels[n].first
            running = np.append(0, np.cumsum(self.counts[n]))
            count[n, gram >= 0] = self.counts[n][gram[gram >= 0]]
            history_count[n, history >= 0] = running[first[seen + 1]] - running[first[seen]]
            low, high = _line_starts(self.source, n)
            starts_line[n] = (low <= history) & (history < high)
        return count, history_count, starts_line


@dataclass
class Smoother(ABC):
    """A dataclass of settings, and a formula."""

    continuation_counts: ClassVar[bool] = False  # below the top order, count distinct contexts
    backs_off: ClassVar[bool] = False  # only unseen words share what is reserved

    def fit(self, evidence: Evidence) -> Self:
        """This smoother, with a value for each setting that was left at `auto`."""
        return self

    @abstractmethod
    def estimate(self, level: Level) -> Estimate:
        """Whatever this gives for a history that has no n-grams is ignored."""


def estimate_tables(smoother: Smoother, evidence: Evidence, min_counts: list[int]) -> list[Table]:
    """A table for each order, from the unigrams up."""
    tables, lower = [], np.array([1 / evidence.vocab_size])
    for n, used in enumerate(evidence.counts):
        min_count = of_order(min_counts, n + 1)
        table, lower = _estimate(smoother, evidence.source, used, n, min_count, lower)
        tables.append(table)
    return _pruned(tables, evidence.source.raw, min_counts) if min_counts[-1] > 1 else tables


def of_order(setting: Any, order: int) -> Any:
    """A list holds a value for each order, and its last one also serves the orders above."""
    return setting[min(order, len(setting)) - 1] if isinstance(setting, list) else setting


def _line_starts(counts: Counts, n: int) -> tuple[int, int]:
    """The range of the histories in `levels[n]` that start a line."""
    if n == 0 or counts.across_lines:
        return 0, 0
    low, high = counts.eos, counts.eos + 1
    for grams in counts.levels[1:n]:
        low, high = grams.first[low], grams.first[high]
    return low, high


def _estimate(
    smoother: Smoother, counts: Counts, used: np.ndarray, n: int, min_count: int, lower: np.ndarray
) -> tuple[Table, np.ndarray]:
    """One order's table, and its probabilities in float64 for the order above."""
    grams, is_top, vocab_size = counts.levels[n], n == len(counts.levels) - 1, len(counts.raw[0])
    probability = np.empty(len(grams), np.float32)
    exact = np.empty(0 if is_top else len(grams))
    backoff = np.empty(len(grams.first) - 1, np.float32)
    outputs: list[np.ndarray] = [probability] if is_top else [probability, exact]
    line_low, line_high = _line_starts(counts, n)

    def estimate_chunk(chunk: tuple[int, int]) -> None:
        low, high = chunk
        mine: Any = slice(grams.first[low], grams.first[high])
        continuations = np.diff(grams.first[low : high + 1])
        if n == 0:  # only unigrams are stored unseen
            mine = np.flatnonzero(used)
            continuations[0] = len(mine)
        starts_line = np.zeros(high - low, bool)
        starts_line[max(line_low - low, 0) : max(line_high - low, 0)] = True
        count = used[mine]
        history, below = np.zeros(len(count) + 1, np.int64), np.empty(len(count))
        _gather(continuations, frozen(grams.suffix[mine]), lower, history, below)
        history = history[:-1]
        level = Level(n + 1, is_top, vocab_size, count, history, continuations, starts_line)
        with np.errstate(divide="ignore", invalid="ignore"):
            kept, reserved = smoother.estimate(level)
            stored = counts.raw[n][mine] >= min_count if min_count > 1 else np.True_
            if min_count > 1:
                reserved = reserved + level.total(kept * ~stored)
            if smoother.backs_off:
                weight = reserved / np.maximum(1 - level.total(below * stored), 1e-300)
                weight[level.total(np.broadcast_to(stored, len(count))) == vocab_size] = 0
            else:
                weight, kept = reserved, kept + reserved.take(history) * below
        backoff[low:high] = np.where(continuations > 0, weight, 1)
        for target in outputs:
            if n == 0:
                target[:] = weight[0] / vocab_size
            target[mine] = kept

    list(parallel_map(estimate_chunk, chunks(grams.first)))
    return Table(grams, probability, backoff), exact


def _pruned(tables: list[Table], raw: list[np.ndarray], min_counts: list[int]) -> list[Table]:
    """Drop the rare n-grams, whose mass is already in the back-off weights, and renumber."""
    pruned, survives = tables[:1], np.ones(len(raw[0]), bool)
    for n, (grams, probability, backoff) in enumerate(tables[1:], 1):
        number, backoff = np.cumsum(survives, dtype=np.int32) - 1, backoff[survives]
        survives = raw[n] >= of_order(min_counts, n + 1)
        history, suffix = number[grams.history()[survives]], number[grams.suffix[survives]]
        pruned.append(
            Table(Grams.of(history, suffix, len(backoff)), probability[survives], backoff)
        )
    return pruned


@kernel
def _gather(
    sizes: np.ndarray, suffix: np.ndarray, lower: np.ndarray, history: np.ndarray, below: np.ndarray
) -> None:
    """Each n-gram's history, and its probability one order down."""
    start = latest = 0
    for h in range(len(sizes)):
        history[start] = h
        start += sizes[h]
    for i in range(len(suffix)):
        prefetch(lower, suffix[min(i + 32, len(suffix) - 1)])
        history[i] = latest = max(latest, history[i])
        below[i] = lower[suffix[i]]


@kernel
def _add_up(group: np.ndarray, values: np.ndarray, totals: np.ndarray) -> None:
    for i in range(len(group)):
        totals[np.uint64(group[i])] += values[i]


@kernel
def _histogram(counts: np.ndarray, found: np.ndarray) -> None:
    for count in counts:
        found[min(count, len(found) - 1)] += 1
