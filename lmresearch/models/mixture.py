"""A weighted sum of models that share a tokenizer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lmresearch.models.base import LanguageModel


class Mixture(LanguageModel):
    def __init__(self, parts: Sequence[LanguageModel], weights: Sequence[float]) -> None:
        self.parts, self.weights = parts, np.array(weights, np.float64).reshape(len(parts))
        self.vocab_size, self.eos = parts[0].vocab_size, parts[0].eos

    def log2_probabilities(self, tokens: np.ndarray, by_line: bool = False) -> np.ndarray:
        each = np.stack([part.log2_probabilities(tokens, by_line) for part in self.parts])
        return mixed(each, self.weights)

    def step(self, tokens: np.ndarray, state: Any = None) -> tuple[np.ndarray, Any]:
        states = state or [None] * len(self.parts)
        steps = [part.step(tokens, mine) for part, mine in zip(self.parts, states, strict=True)]
        each, states = zip(*steps, strict=True)
        return np.einsum("p,pbv->bv", self.weights, each), states

    @property
    def parameters(self) -> int:
        return sum(part.parameters for part in self.parts)

    def describe(self) -> dict[str, Any]:
        return describe_mixture([part.describe() for part in self.parts], self.weights)


def describe_mixture(parts: list[dict[str, Any]], weights: np.ndarray) -> dict[str, Any]:
    contexts = [part["protocol"]["context_tokens"] for part in parts]
    protocol = {
        "context_tokens": None if None in contexts else max(contexts),
        "across_lines": any(part["protocol"]["across_lines"] for part in parts),
    }
    return {"protocol": protocol, "weights": weights.tolist(), "fitted_on_valid": True}


def mixed(log2_probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From (parts, tokens) to (tokens,)."""
    return np.logaddexp2.reduce(log2_probabilities + np.log2(weights)[:, None], axis=0)


def fit_weights(log2_probabilities: np.ndarray) -> np.ndarray:
    """The weights under which the tokens are likeliest, by expectation maximisation."""
    p = np.exp2(log2_probabilities.astype(np.float64))
    p, weights = p[:, p.any(0)], np.full(len(p), 1 / len(p))
    for _ in range(1000):
        # One imagined token for each part keeps every weight above 0.
        explained = weights * (p @ (1 / (weights @ p))) + 1
        previous, weights = weights, explained / explained.sum()
        if np.abs(weights - previous).max() < 1e-6:
            break
    return weights
