"""The table of metrics. `result.json`, TensorBoard and the leaderboard all follow it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lmresearch.support.errors import UserError

HIGH_OVERLAP = 0.05  # of a text's passages; headings and stock phrases recur in any text
TEXT_BLOCKS = 100  # over which the leaderboard resamples; a part of the stored format


class Blocks(NamedTuple):
    """Equal shares of a text's bytes, which are alike under every tokenizer."""

    tokens: np.ndarray  # how many each holds, (blocks,)
    residual_bits: np.ndarray  # (blocks,)


@dataclass(frozen=True)
class Score:
    """What a model made of one text. A metric is a function of this."""

    tokens: np.ndarray  # the ids, (tokens,)
    token_bits: np.ndarray  # -log2 p of each, (tokens,)
    residual_bits: float
    bytes: float
    unknown_rate: float
    text_sha256: str
    blocks: Blocks

    @cached_property
    def bits(self) -> float:
        return float(self.token_bits.sum(dtype=np.float64))

    @property
    def bits_per_token(self) -> float:
        return self.bits / len(self.token_bits)

    @property
    def total_bits(self) -> float:
        return self.bits + self.residual_bits

    @property
    def block_bits(self) -> np.ndarray:
        """The total bits of each block, (blocks,)."""
        block = np.repeat(np.arange(TEXT_BLOCKS), self.blocks.tokens)
        return np.bincount(block, self.token_bits, TEXT_BLOCKS) + self.blocks.residual_bits


class Metric(NamedTuple):
    name: str  # in `result.json`
    measure: Callable[[Score], Any]
    curve: bool = False  # whether TensorBoard gets it
    column: str | None = None  # its name on the leaderboard
    format: str = "{:.4g}"


def perplexity(bits_per_token: float) -> float:
    return 2.0**bits_per_token if bits_per_token < 1024 else math.inf


def _perplexity_without_zeros(score: Score) -> float:
    possible = score.token_bits[np.isfinite(score.token_bits)]
    return perplexity(float(possible.mean(dtype=np.float64))) if len(possible) else math.inf


METRICS = (
    Metric("tokens", lambda score: len(score.token_bits)),
    Metric("bits", lambda score: score.bits),
    Metric("bits_per_token", lambda score: score.bits_per_token, curve=True),
    Metric("perplexity", lambda s: perplexity(s.bits_per_token), True, "perplexity", "{:.2f}"),
    Metric("zero_probability_tokens", lambda score: int(np.isinf(score.token_bits).sum())),
    Metric("perplexity_without_zeros", _perplexity_without_zeros),
    Metric("bytes", lambda score: round(score.bytes)),
    Metric("residual_bits", lambda score: score.residual_bits),
    Metric("residual_share", lambda score: score.residual_bits / (score.total_bits or 1)),
    Metric("bits_per_byte", lambda score: score.total_bits / score.bytes, curve=True),
    Metric("unknown_rate", lambda score: score.unknown_rate, column="unknown", format="{:.1%}"),
    Metric("text_sha256", lambda score: score.text_sha256),
)


def user_metric(name: str, function: Callable[[Score], Any] = lambda _: math.nan) -> Metric:
    """A row of the table for a user's function. The leaderboard needs only the name."""

    def number(score: Score) -> float:
        if not isinstance(value := function(score), Real):
            raise UserError(
                f"The metric {name} must return one number, not a {type(value).__name__}."
            )
        return float(value)

    return Metric(name, number, curve=True, column=name)


def measure(score: Score, table: Iterable[Metric] = METRICS) -> dict[str, Any]:
    score.token_bits.flags.writeable = False  # so that no metric can change another
    return {metric.name: metric.measure(score) for metric in table}


def overlap_note(text: str, share: float | None) -> str | None:
    if share is None or share <= HIGH_OVERLAP:
        return None
    return (
        f"Note: {share:.0%} of the {text} text's passages are also in the training text. "
        "That overlap makes its score look better than new text's would."
    )
