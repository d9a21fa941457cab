"""A text's scores in words."""

import math
from collections.abc import Mapping
from typing import Any

from lmresearch.support.console import note

UNKNOWN_NOTED = 0.25  # of the tokens
RESIDUAL_NOTED = 0.6  # of the bits


def metrics_line(metrics: Mapping[str, Any]) -> str:
    shown = {key: math.inf if value is None else value for key, value in metrics.items()}
    line = (
        "{bits_per_byte:.4f} bits/byte  {bits_per_token:.4f} bits/token  "
        "perplexity {perplexity:.3f} over {tokens:,} tokens"
    )
    if metrics["zero_probability_tokens"]:
        line += "; {zero_probability_tokens:,} have probability 0"
        if "perplexity_without_zeros" in metrics:  # format 1 lacks it
            line += ", and without them the perplexity is {perplexity_without_zeros:.3f}"
    return line.format(**shown)


def explain(metrics: Mapping[str, Any]) -> None:
    """Say why a score is infinite, or why its perplexity means little."""
    if metrics["zero_probability_tokens"]:
        note(
            "Note: a token of probability 0 takes infinitely many bits. Unsmoothed models give "
            "that to unseen n-grams, and ARPA files without <unk> to unknown words."
        )
    if metrics["unknown_rate"] >= UNKNOWN_NOTED or metrics["residual_share"] >= RESIDUAL_NOTED:
        note(
            f"Note: {metrics['unknown_rate']:.0%} of the tokens are unknown, and "
            f"{metrics['residual_share']:.0%} of the bits pay for what the tokenizer drops. "
            "Perplexity leaves those bits out, so go by bits per byte. For text with many rare "
            "words, or without spaces between them, use tokenizer=bpe or tokenizer=char."
        )
