"""What every model must do for its scores to mean anything."""

from collections.abc import Iterator

import numpy as np

from lmresearch.models.base import LanguageModel

TOLERANCE = 1e-3  # in bits, or in total probability


def check_contract(model: LanguageModel, tokens: np.ndarray) -> Iterator[tuple[str, float]]:
    """Each promise, with how far the model is from keeping it on `tokens`."""
    scored = model.log2_probabilities(tokens)
    stepped, totals = np.empty(len(tokens)), np.empty(len(tokens))
    p, state = model.step(tokens[None, :0])
    for t, token in enumerate(tokens):
        with np.errstate(divide="ignore", invalid="ignore"):
            stepped[t], totals[t] = np.log2(p[0, token]), p.sum()
        p, state = model.step(tokens[None, t : t + 1], state)
    yield "probabilities sum to 1", _distance(totals, np.ones(len(tokens)))

    moved = [0.0]
    for t in range(1, len(tokens), max(1, len(tokens) // 16)):
        changed = np.append(tokens[:t], (tokens[t:].astype(np.int64) + 1) % model.vocab_size)
        moved.append(_distance(model.log2_probabilities(changed)[:t], scored[:t]))
        # Nor may it matter that the text goes on at all.
        moved.append(_distance(model.log2_probabilities(tokens[:t]), scored[:t]))
    yield "no position sees the future", float(np.max(moved))
    yield "stepping agrees with scoring", _distance(stepped, scored)

    lines = np.split(tokens, np.flatnonzero(tokens[:-1] == model.eos) + 1)
    alone = np.concatenate([model.log2_probabilities(line) for line in lines])
    yield "a batch changes no score", _distance(model.log2_probabilities(tokens, True), alone)


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.abs(a[a != b] - b[a != b]).max(initial=0))
