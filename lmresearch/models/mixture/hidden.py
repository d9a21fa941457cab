"""A continuous cache (Grave et al. 2017): what followed when the network was in a like state."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lmresearch.models.mixture.experts import ABSENT, UNIT, Experts, Predictions
from lmresearch.models.streams import text_starts
from lmresearch.support.kernels import kernel
from lmresearch.support.machine import on_own_threads

if TYPE_CHECKING:  # a dataclass reads its annotations, which would import torch
    from lmresearch.models.neural import NeuralModel

POWERS = 16, 32, 64  # `_attend` reaches them by squaring
LEAST_CLOSENESS = 0.3  # whose highest power a float32 still holds
QUERIES = 256  # that are compared with the cache at once


@dataclass
class HiddenStateCache(Experts):
    """The network itself, and a cache for each of POWERS over the last `window` positions.

    A cache weighs each earlier target by a power of the closeness, (1 + cosine) / 2, of the
    hidden vector that predicted it to the present one.
    """

    model: NeuralModel
    name: str
    window: int
    feature_count = len(POWERS)

    def __post_init__(self) -> None:
        self.names = [self.name, *[f"{self.name}, hidden states"] * len(POWERS)]

    def _read(self, tokens: np.ndarray, by_line: bool) -> tuple[np.ndarray, np.ndarray]:
        """The network's probability of each token, and the unit vector that it predicted from."""
        hidden = np.empty((len(tokens), self.model.body.width), np.float32)
        return np.exp2(self.model.score(tokens, by_line, hidden)), _normalised(hidden)

    def score(self, tokens: np.ndarray, by_line: bool) -> Predictions:
        own, hidden = self._read(tokens, by_line)
        starts = text_starts(tokens, self.model.eos, by_line)
        oldest, ids = np.maximum(starts, np.arange(len(tokens)) - self.window), tokens.astype("i4")
        p, features = _empty(len(tokens), len(tokens))

        def attend(start: int) -> None:
            now, cached = slice(start, start + QUERIES), slice(oldest[start], start + QUERIES)
            cosines = hidden[now] @ hidden[cached].T
            _attend(cosines, ids[cached], oldest[now] - oldest[start], p[now], features[now])

        on_own_threads(attend, range(0, len(tokens), QUERIES))
        return Predictions(np.column_stack([own.astype(np.float32), p]), features)

    def step(self, text: np.ndarray, unread: int, state: Any) -> tuple[Predictions, Any]:
        """The state is the network's, and the unit vectors up to the one that predicts."""
        own, past = self.model.step(text[None, len(text) - unread :], state and state[0])
        tokens = np.append(text, self.model.eos).astype("i4")  # any target will do
        if state and unread == 1:
            latest = self.model.hidden_of(past).cpu().numpy().copy()  # it may be the state itself
            hidden = np.vstack([state[1], _normalised(latest)])
        else:
            hidden = self._read(tokens, False)[1]
        hidden, tokens = hidden[-self.window - 1 :], tokens[-self.window - 1 :]
        cosines, (p, features) = hidden[-1:] @ hidden.T, _empty(self.model.vocab_size, 1)
        _attend(cosines, tokens, np.zeros(1, int), p, features)
        closeness = np.maximum((1 + cosines[0, :-1].astype(float)) / 2, LEAST_CLOSENESS)
        for i, power in enumerate(POWERS if len(text) else ()):
            weights = closeness**power
            p[:, i] = np.bincount(tokens[:-1], weights / weights.sum(), len(p))
        predictions = Predictions(np.column_stack([own[0].astype(np.float32), p]), features)
        return predictions, (past, hidden)


def _normalised(vectors: np.ndarray) -> np.ndarray:
    """In place."""
    vectors /= np.sqrt(np.einsum("pw,pw->p", vectors, vectors))[:, None] + 1e-12
    return vectors


def _empty(rows: int, positions: int) -> Predictions:
    p = np.full((rows, len(POWERS)), ABSENT, np.float32)
    return Predictions(p, np.zeros((positions, len(POWERS)), np.float32))


@partial(kernel, fastmath=True)
def _attend(
    cosines: np.ndarray, tokens: np.ndarray, oldest: np.ndarray, p: np.ndarray, features: np.ndarray
) -> None:
    """The rows of `cosines` are its last columns. Each looks back as far as column `oldest`."""
    half, zero = np.float32(0.5), np.float32(0)
    for row in range(len(cosines)):
        now = len(tokens) - len(cosines) + row
        near, earlier, target = cosines[row, oldest[row] : now], tokens[oldest[row] :], tokens[now]
        all16 = all32 = all64 = hit16 = hit32 = hit64 = zero
        for i in range(len(near)):
            weight16 = max(half + half * near[i], np.float32(LEAST_CLOSENESS))
            for _ in range(4):
                weight16 *= weight16
            weight32, hit = weight16 * weight16, np.float32(earlier[i] == target)
            weight64 = weight32 * weight32
            all16, all32, all64 = all16 + weight16, all32 + weight32, all64 + weight64
            hit16 += hit * weight16
            hit32 += hit * weight32
            hit64 += hit * weight64
        if len(near):
            for i, (hits, total) in enumerate(((hit16, all16), (hit32, all32), (hit64, all64))):
                p[row, i] = hits / total
                features[row, i] = UNIT * 8 * np.log(total) / POWERS[i]
