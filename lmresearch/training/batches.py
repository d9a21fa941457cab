"""Training batches, as a function of the seed and the step. An epoch has each target once."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmresearch.models.neural.spans import cut_spans, line_spans, rows

LONGEST_LINE = 4096  # tokens; a longer line is trained on in parts, so that it can be batched


class Batch(NamedTuple):
    starts: np.ndarray  # of each row's targets
    ends: np.ndarray
    continues: bool  # each row goes on from the same row of the batch before

    @property
    def targets(self) -> int:
        return int((self.ends - self.starts).clip(0).sum())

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
        self, tokens: np.ndarray, size: int, length: int, seed: int, carry: bool, eos: int | None
    ) -> None:
        """`eos` is given if lines are independent."""
        self.tokens, self.seed, self.by_line = tokens, seed, eos is not None
        if eos is not None:
            spans = cut_spans(*line_spans(tokens, eos), LONGEST_LINE if carry else length)
        else:
            span = -(-len(tokens) // size) if carry else length
            spans = cut_spans(np.array([0]), np.array([len(tokens)]), span)
        self._starts, self._lengths = spans[0], spans[1] - spans[0]

        # Spans of like length go together, as many as make up the tokens of a full batch.
        lengths, groups, first = np.sort(self._lengths)[::-1], [], 0
        while first < len(lengths):
            steps = -(-int(lengths[first]) // length)
            time = -(-int(lengths[first]) // steps)
            count = size * length // time if self.by_line else size
            groups.append((first, first + count, steps, time))
            first += count
        self._groups = np.array(groups)
        self.steps_per_epoch = int(self._groups[:, 2].sum())
        self._epoch = -1
        self._resident: Tensor | None = None

    def __getitem__(self, step: int) -> Batch:
        epoch, step = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._shuffle(epoch)
        group = np.searchsorted(self._group_ends, step, "right")
        first, last, steps, time = self._order[group]
        part, spans = step - self._group_ends[group] + steps, self._spans[first:last]
        starts = self._starts[spans] + self._shift
        begin, ends = starts + part * time, starts + self._lengths[spans]
        return Batch(begin, np.minimum(begin + time, ends), bool(part))

    def rows(self, batch: Batch, device: torch.device) -> Tensor:
        """(2, batch, time): inputs, then targets."""
        tokens = self.tokens if self._resident is None else self._resident
        return rows(tokens, batch.starts, batch.ends, device)

    def move_to(self, device: torch.device) -> None:
        """Keep the tokens on the device, if they take at most a quarter of its free memory."""
        if device.type != "cuda" or 16 * len(self.tokens) <= torch.cuda.mem_get_info(device)[0]:
            self._resident = torch.from_numpy(self.tokens.astype(np.int32)).to(device)

    def _shuffle(self, epoch: int) -> None:
        random = np.random.default_rng([self.seed, epoch])
        spans = random.permutation(len(self._lengths))
        self._spans = spans[np.argsort(-self._lengths[spans], kind="stable")]
        self._order = random.permutation(self._groups)
        self._group_ends = np.cumsum(self._order[:, 2])
        # Each epoch starts at a different offset, so batch boundaries move.
        self._shift = random.integers(len(self.tokens)) if epoch and not self.by_line else 0
        self._epoch = epoch
