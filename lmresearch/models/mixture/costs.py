"""How long the steps of `model=auto` will take, from their arithmetic and this machine's speed.

The constants are from profiles on one and two threads. A GPU makes the estimates too long.
"""

import time
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lmresearch.models.mixture.adaptive import PRETRAINING_TOKENS, CacheSettings
from lmresearch.models.mixture.contexts import CONTEXTS
from lmresearch.support.machine import MAX_THREADS, one_blas_thread, thread_count

PRODUCT_SHARE, DYNAMIC_SHARE = 0.6, 0.35  # of a large product's FLOP/s, that a network reaches
THREAD_POWER = 0.75  # n threads are as fast as one times n to this power
SAMPLED_WORDS = 1500  # about how many logits the sampled head computes
# Other work, as the FLOPs that a large product would do in the same time.
STARTING_FLOPS = 1.5e11  # of a network's run
FINISHING_FLOPS = 2e11  # of the mixture's: its sample, its files, and starting Python
GATE_FLOPS = 5.5e5  # for each token that a gate is fitted on
INDEXING_FLOPS, COUNTING_FLOPS = 3e3, 1.4e4  # for each token and context
UPDATING_FLOPS = 150  # for each weight and segment, in dynamic evaluation


def measured_flops() -> float:
    """One thread's FLOP/s in a large float32 product. It is a median: the machine may be shared."""
    matrix = np.ones((768, 768), np.float32)

    def seconds() -> float:
        began = time.perf_counter()
        matrix @ matrix
        return time.perf_counter() - began

    with one_blas_thread():
        return 2 * len(matrix) ** 3 / float(np.median([seconds() for _ in range(15)]))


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

    flops: float  # of one thread
    settings: CacheSettings
    train: int
    held_out: int

    def _seconds(self, serial: float = 0, parallel: float = 0) -> float:
        return (serial + parallel / min(thread_count(), MAX_THREADS) ** THREAD_POWER) / self.flops

    def training_a_token(self, size: LSTMSize) -> float:
        return self._seconds(parallel=6 * size.weights(SAMPLED_WORDS) / PRODUCT_SHARE)

    def scoring(self, size: LSTMSize, validated: int) -> float:
        """All that a network costs beside its training steps, in its own run and in the mixture."""
        scored = 2 * size.weights(size.vocab_size) * (2 * self.held_out + validated)
        cached = 2 * size.width * self.settings.window * self.held_out
        return self._seconds(STARTING_FLOPS, (scored + cached) / PRODUCT_SHARE)

    def dynamic_evaluation(self, size: LSTMSize) -> float:
        per_weight = 6 / DYNAMIC_SHARE + UPDATING_FLOPS / self.settings.segment
        return self._seconds(per_weight * size.weights(size.vocab_size) * self.held_out)

    def caches_and_gate(self) -> float:
        contexts = CONTEXTS[self.settings.contexts]
        indexed = sum(min(self.train, context.reach) for context in contexts)
        pretraining = min(self.train // 2, PRETRAINING_TOKENS)
        counted = len(contexts) * (self.held_out + pretraining)
        learnt = pretraining + min(self.held_out, PRETRAINING_TOKENS)
        serial = FINISHING_FLOPS + GATE_FLOPS * learnt
        return self._seconds(serial, INDEXING_FLOPS * indexed + COUNTING_FLOPS * counted)
