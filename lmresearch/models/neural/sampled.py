"""A head that trains on a sample of the vocabulary, so that a step's cost ignores its size."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lmresearch.models.neural.body import Body
from lmresearch.models.neural.fast import softmax
from lmresearch.models.neural.head import Head, overrides
from lmresearch.models.neural.spans import sent
from lmresearch.support.settings import Count

FLATTENING = 0.75  # the power of the counts, so that rare words are drawn more often
HEADROOM = 1.25
SIZE_UNIT = 64  # the kept words are padded to a multiple of this, so that products have few shapes


class SampledHead(Head):
    """The sampled softmax (Jean et al. 2015), over a batch's targets and `samples` drawn words.

    Each logit is lowered by the log of its word's chance of being kept. Scores stay exact.
    """

    samples: Count = 512

    def __post_init__(self, body: Body) -> None:
        super().__post_init__(body)
        self.words: Tensor | None = None  # kept for this step, in order; None: all of them
        self._size_on_gpu = 0

    @property
    def is_exact(self) -> bool:
        return not self._is_sampling and not overrides(self, "loss", SampledHead)

    @property
    def words_per_step(self) -> int:
        """A batch of the usual size has about as many different targets as there are samples."""
        return 2 * self.samples if self._is_sampling else len(self.bias)

    @property
    def _is_sampling(self) -> bool:
        """With the targets, a sample would hold most of a small vocabulary."""
        return len(self.bias) > 2 * self.samples and self.is_linear

    def start_training(self, counts: np.ndarray) -> None:
        if self._is_sampling:
            self.unigram = counts / counts.sum()
            self.draw_chance = capped_shares((counts + 1) ** FLATTENING, self.samples)
            self.cumulative_chance = np.cumsum(self.draw_chance)

    def mean_words(self, targets: int) -> float:
        if not self._is_sampling:
            return len(self.bias)
        return float((1 - self._chance_left_out(slice(None), targets)).sum())

    def _chance_left_out(self, words: np.ndarray | slice, targets: int) -> np.ndarray:
        return (1 - self.draw_chance[words]) * (1 - self.unigram[words]) ** targets

    def start_step(self, targets: np.ndarray, random: np.random.Generator) -> None:
        if not self._is_sampling:
            return
        # Systematic sampling gives each word its chance without a pass over the vocabulary.
        points = random.random() + np.arange(self.samples)
        drawn = np.searchsorted(self.cumulative_chance[:-1], points, "right")
        words = np.union1d(drawn, targets)
        left_out = self._chance_left_out(words, len(targets))
        padding = 0, self._padded_size(len(words)) - len(words)
        correction = np.pad(-np.log1p(-left_out), padding, constant_values=-np.inf)
        self.words = sent(np.pad(words, padding, "edge"), self.bias.device)
        self.correction = sent(correction.astype(np.float32), self.bias.device)

    def _padded_size(self, words: int) -> int:
        """On a GPU it stays the same from step to step, unless a step outgrows its headroom."""
        if self.bias.is_cpu:
            return words + -words % SIZE_UNIT
        if words > self._size_on_gpu:
            self._size_on_gpu = math.ceil(HEADROOM * words / SIZE_UNIT) * SIZE_UNIT
        return self._size_on_gpu

    def loss(self, hidden: Tensor, targets: Tensor) -> Tensor:
        if self.words is None:
            return super().loss(hidden, targets)
        weight = F.embedding(self.words, self.weight, sparse=self.sparse_gradient)
        bias = self.bias.index_select(0, self.words) + self.correction
        places = torch.searchsorted(self.words, targets).where(targets >= 0, targets)
        return softmax.linear_cross_entropy(self.project(hidden), weight, bias, places)


def capped_shares(weights: np.ndarray, total: int) -> np.ndarray:
    """In proportion to `weights`, but none above 1, and with the sum `total`."""
    descending = np.sort(weights)[::-1]
    rest = np.cumsum(descending[::-1])[::-1]  # the weight from each rank on
    scales = (total - np.arange(total)) / rest[:total]  # if all above that rank are capped
    return np.minimum(1, weights * scales.max())
