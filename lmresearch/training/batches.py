"""Training batches, as a function of the seed and the step. An epoch has each target once."""

from array import array
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmresearch.models.neural.spans import cut_spans, rows
from lmresearch.models.streams import line_spans

LONGEST_LINE = 4096  # tokens; a longer line is trained on in parts, so that it can be batched


class Batch(NamedTuple):
    starts: np.ndarray  # of each row's targets
    ends: np.ndarray
    continues: bool  # each row goes on from the same row of the batch before

    @property
    def targets(self) -> int:
        return int((self.ends - self.starts).clip(0).sum())

    def positions(self) -> np.ndarray:
        """Of the targets in the stream, row by row."""
        padded = self._padded_positions()
        return padded[padded >= 0]

    def flat_indices_of(self, positions: np.ndarray) -> np.ndarray:
        """Where the flattened (batch, time) targets hold any of these positions of the stream."""
        return np.flatnonzero(np.isin(self._padded_positions(), positions))

    def _padded_positions(self) -> np.ndarray:
        grid = self.starts[:, None] + np.arange(max(1, (self.ends - self.starts).max()))
        return np.where(grid < self.ends[:, None], grid, -1)

    def part(self, index: int, parts: int) -> Batch:
        """Some of the rows or, if none are left, one of padding."""
        if index >= len(self.starts):
            return self._replace(starts=self.starts[:1], ends=self.starts[:1])
        return self._replace(starts=self.starts[index::parts], ends=self.ends[index::parts])


class Batches:
    """The text is cut into spans, and those into groups that are read side by side.

    A span is a line, a column of the stream or, for a body that carries no state, one window.
    """

    def __init__(
        self,
        tokens: np.ndarray,
        size: int,
        length: int,
        seed: int,
        carry: bool,
        eos: int | None,
        carry_steps: int | None = None,
    ) -> None:
        """`eos` is given if lines are independent. `carry_steps` bounds the rows in a column."""
        self.tokens, self.seed, self.by_line = tokens, seed, eos is not None
        nth_longest: Callable[[int], int]  # the length of the span at a place, the longest first
        if eos is not None:
            starts, ends, _ = cut_spans(*line_spans(tokens, eos), LONGEST_LINE if carry else length)
            self._starts, self._lengths = starts, ends - starts
            self._count, nth_longest = len(starts), np.sort(self._lengths)[::-1].item
        else:  # equal spans need no table, which for a huge text would fill the memory
            self._span = -(-len(tokens) // size) if carry else length
            if carry_steps:
                self._span = min(self._span, carry_steps * length)
            self._count, nth_longest = -(-len(tokens) // self._span), self._stream_length

        # Spans of like length go together, as many as make up the tokens of a full batch.
        groups, first = array("q"), 0
        while first < self._count:
            steps = -(-nth_longest(first) // length)
            time = -(-nth_longest(first) // steps)
            count = size * length // time if self.by_line else size
            groups.extend((first, first + count, steps, time))
            first += count
        self._groups = np.frombuffer(groups, np.int64).reshape(-1, 4)
        self.steps_per_epoch = int(self._groups[:, 2].sum())
        self._epoch = -1
        self._resident: Tensor | None = None

    def __getitem__(self, step: int) -> Batch:
        epoch, step = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._shuffle(epoch)
        group = np.searchsorted(self._group_ends, step, "right")
        first, last, steps, time = self._groups[self._order[group]]
        part, spans = step - self._group_ends[group] + steps, self._spans[first:last]
        if self.by_line:
            starts, lengths = self._starts[spans], self._lengths[spans]
        else:
            starts = spans.astype(np.int64) * self._span
            starts, lengths = (
                starts + self._shift,
                np.minimum(self._span, len(self.tokens) - starts),
            )
        begin, ends = starts + part * time, starts + lengths
        return Batch(begin, np.minimum(begin + time, ends), bool(part))

    def rows(self, batch: Batch, device: torch.device) -> Tensor:
        """(2, batch, time): inputs, then targets."""
        tokens = self.tokens if self._resident is None else self._resident
        return rows(tokens, batch.starts, batch.ends, device)

    def target_ids(self, batch: Batch) -> np.ndarray:
        """On the host, without padding."""
        return self.tokens[batch.positions() % len(self.tokens)]

    def move_to(self, device: torch.device) -> None:
        """Keep the tokens on the device, if they take at most a quarter of its free memory."""
        if device.type != "cuda" or 16 * len(self.tokens) <= torch.cuda.mem_get_info(device)[0]:
            self._resident = torch.from_numpy(self.tokens.astype(np.int32)).to(device)

    def _stream_length(self, span: int) -> int:
        return min(self._span, len(self.tokens) - span * self._span)

    def _shuffle(self, epoch: int) -> None:
        random = np.random.default_rng([self.seed, epoch])
        random.shuffle(spans := np.arange(self._count, dtype=np.min_scalar_type(self._count)))
        # The longest spans come first.
        if self.by_line:
            spans = spans[np.argsort(-self._lengths[spans], kind="stable")]
        elif len(self.tokens) % self._span:
            short = int(spans.argmax())
            spans[short:-1], spans[-1] = spans[short + 1 :], self._count - 1
        self._spans = spans
        self._order = random.permutation(len(self._groups))
        self._group_ends = np.cumsum(self._groups[self._order, 2])
        # Each epoch starts at a different offset, so batch boundaries move.
        self._shift = random.integers(len(self.tokens)) if epoch and not self.by_line else 0
        self._epoch = epoch
