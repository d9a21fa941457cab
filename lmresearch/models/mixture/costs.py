"""How long the steps of `model=auto` will take, from their arithmetic and this machine's speed.

The shares of the speed are from profiles of whole runs. A GPU makes the estimates too long.
"""

import time
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lmresearch.models.mixture.adaptive import PRETRAINING_TOKENS, CacheSettings
from lmresearch.models.mixture.contexts import CONTEXTS

TRAINING_SHARE, SCORING_SHARE, DYNAMIC_SHARE = 0.5, 0.5, 0.15  # of a large product's FLOP/s
SAMPLED_WORDS = 1500  # about how many logits the sampled head computes
# As the FLOPs that a large product would do in the same time.
STARTING_FLOPS = 3e11  # of a network's run
FINISHING_FLOPS = 4e11  # of the mixture's: its sample, its files, and starting Python
GATE_FLOPS = 1.3e6  # for each token that the gate is fitted on
INDEXING_FLOPS, COUNTING_FLOPS = 3e3, 1.5e4  # for each token and context
UPDATING_FLOPS = 500  # for each weight and segment, in dynamic evaluation


def measured_flops() -> float:
    """FLOP/s in a large float32 product: the median try, since the machine may be shared."""
    matrix, seconds = np.ones((1024, 1024), np.float32), []
    for _ in range(7):
        began = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - began)
    return 2 * len(matrix) ** 3 / float(np.median(seconds))


@dataclass
class LSTMSize:
    width: int
    embedding_size: int
    head_size: int  # of each word's row in the head
    vocab_size: int

    @classmethod
    def of(cls, settings: Any, width: int, vocab_size: int) -> Self:
        size = settings["embedding_size"] or width
        size = width // 2 if size == "half" else size
        return cls(width, size, size if settings["tied"] else width, vocab_size)

    def weights(self, words: int) -> int:
        """That are multiplied for one token, when the head reads so many `words`."""
        body = 4 * self.width * (self.width + self.embedding_size)
        return body + self.head_size * min(words, self.vocab_size)


@dataclass
class Costs:
    """In seconds. `held_out` counts the validation and the test tokens."""

    flops: float
    settings: CacheSettings
    train: int
    held_out: int

    def training_a_token(self, size: LSTMSize) -> float:
        return 6 * size.weights(SAMPLED_WORDS) / (TRAINING_SHARE * self.flops)

    def scoring(self, size: LSTMSize, validated: int) -> float:
        """All that a network costs beside its training steps, in its own run and in the mixture."""
        scored = 2 * size.weights(size.vocab_size) * (2 * self.held_out + validated)
        cached = 2 * size.width * self.settings.window * self.held_out
        return (STARTING_FLOPS + (scored + cached) / SCORING_SHARE) / self.flops

    def dynamic_evaluation(self, size: LSTMSize) -> float:
        per_weight = 6 / DYNAMIC_SHARE + UPDATING_FLOPS / self.settings.segment
        return per_weight * size.weights(size.vocab_size) * self.held_out / self.flops

    def caches_and_gate(self) -> float:
        contexts = CONTEXTS[self.settings.contexts]
        indexed = sum(min(self.train, context.reach) for context in contexts)
        pretraining = min(self.train // 2, PRETRAINING_TOKENS)
        counted = len(contexts) * (self.held_out + pretraining)
        learnt = pretraining + 2 * min(self.held_out // 2, PRETRAINING_TOKENS // 2)
        total = GATE_FLOPS * learnt + INDEXING_FLOPS * indexed + COUNTING_FLOPS * counted
        return (total + FINISHING_FLOPS) / self.flops
