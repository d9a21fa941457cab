"""The two questions that every model answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lmresearch.models.streams import text_starts


class LanguageModel(ABC):
    """A fitted model over `vocab_size` token ids, of which `eos` ends a line."""

    vocab_size: int
    eos: int

    @abstractmethod
    def log2_probabilities(self, tokens: np.ndarray, by_line: bool = False) -> np.ndarray:
        """From ids (tokens,) to float64 (tokens,), the first being predicted from `<eos>`.

        `by_line` makes each line a text of its own, whatever the model was trained on.
        """

    @abstractmethod
    def step(self, tokens: np.ndarray, state: Any = None) -> tuple[np.ndarray, Any]:
        """Read `tokens` (batch, time); return next-token probabilities (batch, vocab) and a state.

        Without a state the text starts here, and time may be 0. `state` is left as it was.
        """

    def step_beam(
        self, texts: Sequence[list[int]], states: Sequence[Any]
    ) -> tuple[np.ndarray, list[Any]]:
        """For a beam search: probabilities (texts, vocab) of what follows each text, and states.

        A text's state is None, or the one that this gave for the text without its last token.
        """
        p, after = np.empty((len(texts), self.vocab_size)), [*states]
        for i, (text, state) in enumerate(zip(texts, states, strict=True)):
            unread = np.array([text if state is None else text[-1:]], np.int64)
            p[i : i + 1], after[i] = self.step(unread, state)
        return p, after

    def distributions(
        self, tokens: np.ndarray, positions: np.ndarray, by_line: bool = False
    ) -> Iterator[np.ndarray]:
        """For each of the sorted `positions`, the probabilities (vocab,) that its token had."""
        origins = text_starts(tokens, self.eos, by_line)[positions]
        current, read, state = None, 0, None
        for position, origin in zip(positions.tolist(), origins.tolist(), strict=True):
            if origin != current:
                current, read, state = origin, origin, None
            p, state = self.step(tokens[None, read:position].astype(np.int64), state)
            read = position
            yield p[0]

    @property
    @abstractmethod
    def parameters(self) -> int:
        """How many numbers the model stores."""

    def describe(self) -> dict[str, Any]:
        """Fields for `result.json`, among them `protocol` with the context that the model sees."""
        return {"protocol": {"context_tokens": None, "across_lines": True}}

    def diagnose(self, tokens: np.ndarray) -> dict[str, Any]:
        """Further metrics of one held-out text."""
        return {}

    def explain(self, tokens: np.ndarray, by_line: bool) -> dict[str, np.ndarray]:
        """Further fields of `score --explain --json`, each with a value for each token."""
        return {}
