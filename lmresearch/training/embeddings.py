"""The `embedding` group: where a body's embeddings start."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from lmresearch.models.neural import Network
from lmresearch.support.kernels import frozen, kernel
from lmresearch.support.settings import Count, Positive

NOISE_TABLE = 1 << 20
CHUNK_TOKENS = 1 << 18
COUNTED_TOKENS = 1 << 24


@dataclass
class Embedding:
    """Leaves the body's random start as it is."""

    def vectors(
        self, tokens: np.ndarray, counts: np.ndarray, size: int, seed: int
    ) -> np.ndarray | None:
        """(vocabulary, size), learnt from the training tokens, of which there are `counts`."""
        return None


@dataclass
class SkipGram(Embedding):
    """Mikolov et al. (2013): tell each token's neighbours from noise."""

    window: Count = 2
    negatives: Count = 5
    epochs: Count = 3
    lr: Positive = 0.05
    subsample: Positive = 1e-3  # tokens more frequent than this are thinned out

    def vectors(self, tokens: np.ndarray, counts: np.ndarray, size: int, seed: int) -> np.ndarray:
        random = np.random.default_rng(seed)
        inner = ((random.random((len(counts), size)) - 0.5) / size).astype(np.float32)
        outer = np.zeros_like(inner)
        noise = random.choice(len(counts), NOISE_TABLE, p=counts**0.75 / (counts**0.75).sum())
        keep = np.sqrt(self.subsample * len(tokens) / np.maximum(counts, 1))
        starts = [*range(0, len(tokens), CHUNK_TOKENS)] * self.epochs
        for done, start in enumerate(starts):
            chunk = tokens[start : start + CHUNK_TOKENS].astype(np.int64)
            chunk = chunk[random.random(len(chunk)) < keep[chunk]]
            reach = random.integers(1, self.window + 1, len(chunk))
            rate, drawn = (
                self.lr * (1 - done / len(starts)),
                int(random.integers(NOISE_TABLE)),
            )
            _train(inner, outer, frozen(chunk), reach, noise, drawn, self.negatives, rate)
        return inner - inner.mean(0)


def count_tokens(tokens: np.ndarray, vocab_size: int) -> np.ndarray:
    parts = np.array_split(tokens, len(tokens) // CHUNK_TOKENS + 1)
    every = -(-len(tokens) // COUNTED_TOKENS)  # a sample will do, and leaves the rest on disk
    each = (np.bincount(part, minlength=vocab_size) for part in parts[::every])
    counts = sum(each, np.zeros(vocab_size))
    return counts * (len(tokens) / counts.sum())


@torch.no_grad()
def initialise(
    network: Network,
    embedding: Embedding,
    unigram_bias: bool,
    tokens: np.ndarray,
    counts: np.ndarray,
    seed: int,
) -> None:
    table = network.body.embedding.weight
    if unigram_bias:
        network.head.bias.copy_(torch.from_numpy(np.log((counts + 1) / (counts + 1).mean())))
    if (vectors := embedding.vectors(tokens, counts, table.shape[1], seed)) is not None:
        table.copy_(torch.from_numpy(vectors / vectors.std()) * float(table.std()))


@partial(kernel, fastmath=True)  # fastmath lets the dot product use vectors
def _train(
    inner: np.ndarray,
    outer: np.ndarray,
    tokens: np.ndarray,
    reach: np.ndarray,
    noise: np.ndarray,
    drawn: int,
    negatives: int,
    rate: float,
) -> None:
    change = np.empty(inner.shape[1], np.float32)
    for t in range(len(tokens)):
        centre = inner[tokens[t]]
        for near in range(max(0, t - reach[t]), min(len(tokens), t + reach[t] + 1)):
            if near == t:
                continue
            change[:] = 0
            for k in range(negatives + 1):
                drawn = (drawn + 1) % len(noise)
                other, dot = outer[noise[drawn] if k else tokens[near]], np.float32(0)
                for i in range(len(centre)):
                    dot += centre[i] * other[i]
                error = np.float32(rate * ((k == 0) - 0.5 - 0.5 * np.tanh(0.5 * dot)))  # sigmoid
                for i in range(len(centre)):
                    change[i] += error * other[i]
                    other[i] += error * centre[i]
            centre += change
