"""Experts: the distributions that a gate weighs. A model is one, and so is each cache."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lmresearch.models.base import LanguageModel

ABSENT = -1.0  # as a probability: this expert has no distribution here
UNIT = 32  # features are scaled by this, so that a byte can hold one


class Predictions(NamedTuple):
    """When stepping, the rows of `probabilities` are the vocabulary, and `features` has one row."""

    probabilities: np.ndarray  # of each position's target, float32 (positions, experts)
    features: np.ndarray  # for the gate, from earlier tokens only, (positions, features)

    def rows(self, chosen: slice | np.ndarray) -> Predictions:
        return Predictions(self.probabilities[chosen], self.features[chosen])


def side_by_side(each: Iterable[Predictions]) -> Predictions:
    return Predictions(*map(np.hstack, zip(*each, strict=True)))


class Experts(ABC):
    """Some experts that are computed together. The gate is told the first one's recent bits."""

    names: list[str]  # one for each expert; experts of one name are reported together
    feature_count = 0

    @abstractmethod
    def score(self, tokens: np.ndarray, by_line: bool) -> Predictions:
        """As `LanguageModel.log2_probabilities` does."""

    @abstractmethod
    def step(self, text: np.ndarray, unread: int, state: Any) -> tuple[Predictions, Any]:
        """Predict what follows `text` (tokens,), of which `state` lacks the last `unread`."""


@dataclass
class ModelExpert(Experts):
    model: LanguageModel
    names: list[str]

    def score(self, tokens: np.ndarray, by_line: bool) -> Predictions:
        p = np.exp2(self.model.log2_probabilities(tokens, by_line))
        return Predictions(p.astype(np.float32)[:, None], np.zeros((len(p), 0), np.uint8))

    def step(self, text: np.ndarray, unread: int, state: Any) -> tuple[Predictions, Any]:
        p, state = self.model.step(text[None, len(text) - unread :], state)
        return Predictions(p.astype(np.float32).T, np.zeros((1, 0), np.uint8)), state
