"""Models and caches under a gate, as one language model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lmresearch.models.base import LanguageModel
from lmresearch.models.mixture.experts import ABSENT, UNIT, Experts, Predictions
from lmresearch.models.mixture.gate import Gate
from lmresearch.models.streams import require_known_ids, text_starts
from lmresearch.support.kernels import kernel

MAX_TEXT_TOKENS = 1 << 19  # after each this many, a text starts afresh, which bounds the memory
RECENT_RATES, LEAST_PROBABILITY = (1.0, 0.25, 0.05), 2**-16


class DecodingState(NamedTuple):
    """Of one row during generation."""

    text: np.ndarray
    states: Sequence[Any]  # for each of the `Experts`
    # What the first expert of each gave to the text so far, and gives to each possible next token.
    text_probabilities: np.ndarray  # (tokens, len(states))
    next_probabilities: np.ndarray  # (vocab_size, len(states))


def with_recent_bits(each: Sequence[Predictions], starts: np.ndarray) -> list[Predictions]:
    """What the gate is given, from what each of the `Experts` scored. See `text_starts`."""
    no_experts = np.zeros((len(starts), 0), np.float32)
    return [*each, Predictions(no_experts, _recent_bits(_first_of_each(each), starts))]


def _first_of_each(each: Sequence[Predictions]) -> np.ndarray:
    return np.stack([predictions.probabilities[:, 0] for predictions in each], axis=1)


@kernel
def _recent_bits(p: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Moving averages of the bits of each column of `p` before each position, at several rates."""
    features = np.zeros((len(p), p.shape[1] * len(RECENT_RATES)), np.float32)
    for t in range(1, len(p)):
        for expert in range(p.shape[1] if starts[t] < t else 0):
            last = p[t - 1, expert]
            bits = 0 if last == ABSENT else -np.log2(last + LEAST_PROBABILITY)
            for i, rate in enumerate(RECENT_RATES):
                column = expert * len(RECENT_RATES) + i
                features[t, column] = (1 - rate) * features[t - 1, column] + rate * bits * UNIT / 8
    return features


def blocks(tokens: np.ndarray, eos: int, by_line: bool) -> Iterator[np.ndarray]:
    """The stretches that are scored at once. With `by_line`, only too long a line is cut."""
    while len(tokens):
        end = MAX_TEXT_TOKENS
        if by_line and len(tokens) > end and len(line_ends := np.flatnonzero(tokens[:end] == eos)):
            end = line_ends[-1] + 1
        yield tokens[:end]
        tokens = tokens[end:]


@dataclass
class GatedModel(LanguageModel):
    """With `by_line`, each line is a text of its own. No call leaves anything behind."""

    experts: Sequence[Experts]
    gate: Gate
    line_gate: Gate  # for the first line of a text, where the caches are all but empty
    vocab_size: int
    eos: int
    by_line: bool
    parameters_of_parts: int

    def log2_probabilities(self, tokens: np.ndarray, by_line: bool = False) -> np.ndarray:
        require_known_ids(tokens, self.vocab_size)
        by_line = by_line or self.by_line
        each = (self._score(block, by_line) for block in blocks(tokens, self.eos, by_line))
        return np.concatenate([np.zeros(0), *each])

    def _score(self, block: np.ndarray, by_line: bool) -> np.ndarray:
        each, end = self.predict(block, by_line), len(block)
        if not by_line:
            end = int(np.flatnonzero(block == self.eos).min(initial=end)) + 1
        first_lines = self.line_gate.log2_probabilities(*(one.rows(slice(end)) for one in each))
        rest = self.gate.log2_probabilities(*(one.rows(slice(end, None)) for one in each))
        return np.append(first_lines, rest)

    def predict(self, block: np.ndarray, by_line: bool) -> list[Predictions]:
        each = [experts.score(block, by_line) for experts in self.experts]
        return with_recent_bits(each, text_starts(block, self.eos, by_line))

    def step(self, tokens: np.ndarray, state: Any = None) -> tuple[np.ndarray, Any]:
        rows = map(self._step_row, tokens, state or [None] * len(tokens), strict=True)
        p, states = zip(*rows, strict=True)
        return np.stack(p), states

    def _step_row(
        self, tokens: np.ndarray, past: DecodingState | None
    ) -> tuple[np.ndarray, DecodingState]:
        whole = text = np.append(past.text, tokens) if past else np.array(tokens, np.int64)
        if self.by_line:
            text = text[np.flatnonzero(text == self.eos).max(initial=-1) + 1 :]
        text = text[len(text) - len(text) % MAX_TEXT_TOKENS :]
        past = past if len(text) == len(whole) else None
        unread = len(tokens) if past else len(text)
        states = past.states if past else [None] * len(self.experts)
        steps = [e.step(text, unread, own) for e, own in zip(self.experts, states, strict=True)]
        each, after = zip(*steps, strict=True)

        if past and unread <= 1:
            so_far = np.vstack([past.text_probabilities, past.next_probabilities[tokens]])
        elif len(text):
            so_far = _first_of_each([experts.score(text, False) for experts in self.experts])
        else:
            so_far = np.zeros((0, len(each)), np.float32)
        following = _first_of_each(each)
        with_any_target = np.vstack([so_far, following[:1]])
        recent = _recent_bits(with_any_target, np.zeros(len(with_any_target), int))
        features = np.hstack([*(one.features for one in each), recent[-1:]])
        gate = self.gate if self.eos in text else self.line_gate
        mixed = gate.distribution(features, [one.probabilities for one in each])
        return mixed, DecodingState(text, after, so_far, following)

    @property
    def parameters(self) -> int:
        return self.parameters_of_parts + sum(array.size for array in self.gate)

    def describe(self) -> dict[str, Any]:
        protocol = {"context_tokens": None, "across_lines": not self.by_line, "adaptive": True}
        return {"protocol": protocol}

    def mean_weights(self, predictions: Predictions) -> Mapping[str, float]:
        """The share of the gate's weight that each name of an expert gets."""
        weights = self.gate.weights(predictions.features, predictions.probabilities >= 0).mean(0)
        names = np.array([name for each in self.experts for name in each.names])
        return {name: float(weights[names == name].sum()) for name in dict.fromkeys(names.tolist())}
