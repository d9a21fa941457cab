"""The gate: a network of one hidden layer that weighs the experts at each position."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lmresearch.models.mixture.experts import UNIT, Predictions, side_by_side
from lmresearch.support.machine import on_own_threads

WIDTH, CHUNK_ROWS = 64, 1024
BETAS = 0.9, 0.99  # of AdamW
LOGIT_RANGE = 40  # no expert that is present gets a weight below e^-40


class Training(NamedTuple):
    epochs: float
    lr: float  # falls to 0 in a straight line
    weight_decay: float
    max_steps: int


class Gate(NamedTuple):
    """softmax(relu((x - mean) W + b) U + c) over the experts that are present.

    It is written in NumPy, so that a count model with caches never imports torch.
    """

    mean: np.ndarray
    hidden_weight: np.ndarray
    hidden_bias: np.ndarray
    output_weight: np.ndarray
    output_bias: np.ndarray

    @classmethod
    def initial(cls, mean: np.ndarray, logits: np.ndarray) -> Gate:
        """One that gives the experts these `logits` everywhere."""
        weight = np.random.default_rng(0).uniform(-1, 1, (len(mean), WIDTH)) / len(mean) ** 0.5
        arrays = mean, weight, np.zeros(WIDTH), np.zeros((WIDTH, len(logits))), logits
        return cls(*(array.astype(np.float32) for array in arrays))

    def _forward(self, features: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, ...]:
        x = features - self.mean
        x *= 1 / UNIT
        hidden = x @ self.hidden_weight
        hidden += self.hidden_bias
        np.maximum(hidden, 0, out=hidden)
        logits = hidden @ self.output_weight
        logits += self.output_bias
        weights = np.exp(logits.clip(-LOGIT_RANGE / 2, LOGIT_RANGE / 2, out=logits), out=logits)
        weights *= present
        weights /= np.einsum("pe->p", weights)[:, None]
        return x, hidden, weights

    def weights(self, features: np.ndarray, present: np.ndarray) -> np.ndarray:
        """From (positions, features) and bool (positions, experts) to rows that sum to 1."""
        return self._forward(features, present)[-1]

    def log2_probabilities(self, *each: Predictions) -> np.ndarray:
        """Of each target, given the predictions of all the experts."""

        def mixed(start: int) -> np.ndarray:
            p, features = side_by_side(one.rows(slice(start, start + CHUNK_ROWS)) for one in each)
            return np.einsum("pe,pe->p", self.weights(features, p >= 0), p)

        chunks = on_own_threads(mixed, range(0, len(each[0].features), CHUNK_ROWS))
        return np.log2(np.concatenate([np.zeros(0), *chunks]).clip(max=1))

    def distribution(self, features: np.ndarray, each: Sequence[np.ndarray]) -> np.ndarray:
        """At one position, from `features` (1, features) and some arrays (vocab, experts)."""
        weights = self.weights(features, np.hstack([p[:1] for p in each]) >= 0)[0]
        shares = np.split(weights, np.cumsum([p.shape[1] for p in each[:-1]]))
        return np.sum([p @ w for p, w in zip(each, shares, strict=True)], axis=0, dtype=np.float64)

    def gradients(self, batch: Predictions) -> list[np.ndarray]:
        """Of the mean of -ln P(target), for each array after `mean`."""
        p = batch.probabilities
        x, hidden, weights = self._forward(batch.features, p >= 0)
        posterior = weights * p
        posterior /= np.einsum("pe->p", posterior)[:, None]
        at_logits = (weights - posterior) / len(p)
        at_hidden = (at_logits @ self.output_weight.T) * (hidden > 0)
        return [x.T @ at_hidden, at_hidden.sum(0), hidden.T @ at_logits, at_logits.sum(0)]

    def trained(self, predictions: Predictions, training: Training) -> Gate:
        """A copy that has been trained further by AdamW."""
        gate, size = Gate(*(array.copy() for array in self)), len(predictions.features)
        batch_size = int(np.clip(size // 100, 64, 512))
        steps = min(int(training.epochs * size / batch_size), training.max_steps)
        moments = [(np.zeros_like(array), np.zeros_like(array)) for array in gate[1:]]
        random = np.random.default_rng(0)
        for step in range(1, steps + 1):
            gradients = gate.gradients(predictions.rows(random.integers(size, size=batch_size)))
            lr = training.lr * (1 - (step - 1) / steps)
            rate = lr * (1 - BETAS[1] ** step) ** 0.5 / (1 - BETAS[0] ** step)
            for array, gradient, (mean, square) in zip(gate[1:], gradients, moments, strict=True):
                mean += (1 - BETAS[0]) * (gradient - mean)
                square += (1 - BETAS[1]) * (gradient**2 - square)
                array *= 1 - lr * training.weight_decay * (array.ndim == 2)
                array -= rate * mean / (np.sqrt(square) + 1e-8)
        return gate
