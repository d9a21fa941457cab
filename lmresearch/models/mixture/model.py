"""A weighted sum of models that share a tokenizer."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lmresearch.models.base import LanguageModel
from lmresearch.models.estimator import StoredRun


class MixtureModel(LanguageModel):
    """Each part's model is loaded when it is first asked for a probability."""

    def __init__(self, parts: Sequence[StoredRun], weights: Sequence[float]) -> None:
        self.parts, self.weights = parts, np.array(weights, np.float64).reshape(len(parts))
        self.vocab_size = parts[0].result["vocab_size"]

    @property
    def eos(self) -> int:  # type: ignore[override]
        return self.parts[0].tokenizer.eos

    def log2_probabilities(self, tokens: np.ndarray, by_line: bool = False) -> np.ndarray:
        each = np.stack([part.model.log2_probabilities(tokens, by_line) for part in self.parts])
        return mixed(each, self.weights)

    def step(self, tokens: np.ndarray, state: Any = None) -> tuple[np.ndarray, Any]:
        states = state or [None] * len(self.parts)
        steps = [part.model.step(tokens, own) for part, own in zip(self.parts, states, strict=True)]
        each, states = zip(*steps, strict=True)
        return np.einsum("p,pbv->bv", self.weights, each), states

    def step_beam(
        self, texts: Sequence[list[int]], states: Sequence[Any]
    ) -> tuple[np.ndarray, list[Any]]:
        steps = [
            part.model.step_beam(texts, [state and state[i] for state in states])
            for i, part in enumerate(self.parts)
        ]
        each, after = zip(*steps, strict=True)
        return np.einsum("p,pbv->bv", self.weights, each), [*zip(*after, strict=True)]

    def distributions(
        self, tokens: np.ndarray, positions: np.ndarray, by_line: bool = False
    ) -> Iterator[np.ndarray]:
        each = [part.model.distributions(tokens, positions, by_line) for part in self.parts]
        return (self.weights @ np.stack(rows) for rows in zip(*each, strict=True))

    @property
    def parameters(self) -> int:
        return sum(part.result["parameters"] for part in self.parts)

    def describe(self) -> dict[str, Any]:
        parts = [part.result["protocol"] for part in self.parts]
        contexts = [part["context_tokens"] for part in parts]
        protocol = {
            "context_tokens": None if None in contexts else max(contexts),
            "across_lines": any(part["across_lines"] for part in parts),
        }
        if any(part.get("adaptive") for part in parts):
            protocol["adaptive"] = True
        return {"protocol": protocol, "weights": self.weights.tolist(), "fitted_on_valid": True}


def mixed(log2_probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From (parts, tokens) to (tokens,)."""
    return np.logaddexp2.reduce(log2_probabilities + np.log2(weights)[:, None], axis=0)
