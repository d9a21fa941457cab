"""Scoring held-out text."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from lmresearch.corpus import Block, Text
from lmresearch.evaluation.residual import Residual
from lmresearch.models import LanguageModel
from lmresearch.support.machine import parallel_map
from lmresearch.support.string_table import StringTable
from lmresearch.support.strings import Strings
from lmresearch.tokenizers import Tokenizer

TEXT_BLOCKS = 100  # over which the leaderboard resamples; a part of the stored format


def perplexity(bits_per_token: float) -> float:
    return 2.0**bits_per_token if bits_per_token < 1024 else math.inf


def token_metrics(bits: np.ndarray) -> dict[str, Any]:
    total = float(bits.sum(dtype=np.float64))
    mean = total / len(bits)
    return {
        "tokens": len(bits),
        "bits": total,
        "bits_per_token": mean,
        "perplexity": perplexity(mean),
        "zero_probability_tokens": int(np.isinf(bits).sum()),
    }


def text_metrics(bits: np.ndarray, residual_bits: float, size: float) -> dict[str, Any]:
    metrics = token_metrics(bits)
    total = metrics["bits"] + residual_bits
    return metrics | {
        "bytes": round(size),
        "residual_bits": residual_bits,
        "residual_share": residual_bits / total if total else 0.0,
        "bits_per_byte": total / size,
    }


class Blocks(NamedTuple):
    """Equal shares of a text's bytes, which are alike under every tokenizer."""

    tokens: np.ndarray  # how many each holds
    residual_bits: np.ndarray

    def total_bits(self, token_bits: np.ndarray) -> np.ndarray:
        block = np.repeat(np.arange(len(self.tokens)), self.tokens)
        return np.bincount(block, token_bits, len(self.tokens)) + self.residual_bits


class Score(NamedTuple):
    metrics: dict[str, Any]
    token_bits: np.ndarray  # the model's alone
    blocks: Blocks

    def arrays(self, split: str) -> dict[str, np.ndarray]:
        """What a run stores of it."""
        return {
            f"{split}.token_bits": self.token_bits.astype(np.float32),
            f"{split}.block_bits": self.blocks.total_bits(self.token_bits),
            f"{split}.block_tokens": self.blocks.tokens,
            f"{split}.block_residual_bits": self.blocks.residual_bits,
        }


@dataclass(frozen=True)
class HeldOut:
    """A text as one tokenizer sees it, ready for any model."""

    tokens: np.ndarray
    residual_bits: np.ndarray  # for each token
    byte_ends: np.ndarray  # for each token; exact at line ends, spread evenly between them
    unknown_rate: float
    sha256: str

    @classmethod
    def encode(cls, text: Text, tokenizer: Tokenizer, residual: Residual) -> Self:
        def encode_block(block: Block) -> tuple[np.ndarray, np.ndarray]:
            encoding = tokenizer.analyse(block)
            return encoding.ids, residual.bits(encoding)

        tokens, bits = map(np.concatenate, zip(*map(encode_block, text.blocks()), strict=True))
        line_tokens = np.flatnonzero(tokens == tokenizer.eos)
        line_bytes = np.flatnonzero(np.frombuffer(text.data, np.uint8)[: len(text) - 1] == 10) + 1
        byte_ends = np.interp(
            np.arange(len(tokens)), np.r_[-1, line_tokens], np.r_[0, line_bytes, len(text)]
        )
        return cls(tokens, bits, byte_ends, float(np.mean(tokens == tokenizer.unk)), text.sha256)

    def metrics(self, bits: np.ndarray) -> dict[str, Any]:
        """The metrics of the first `len(bits)` tokens."""
        residual_bits, size = self.residual_bits[: len(bits)].sum(), self.byte_ends[len(bits) - 1]
        metrics = text_metrics(bits, float(residual_bits), float(size))
        return metrics | {"unknown_rate": self.unknown_rate, "text_sha256": self.sha256}

    def score(self, model: LanguageModel, bits: np.ndarray | None = None) -> Score:
        """`bits` may hold the model's bits for each token, where they are already known."""
        if bits is None or len(bits) != len(self.tokens):
            bits = 0.0 - model.log2_probabilities(self.tokens)
        metrics = self.metrics(bits) | model.diagnose(self.tokens)
        block = ((self.byte_ends - 0.5) * (TEXT_BLOCKS / self.byte_ends[-1])).astype(int).clip(0)
        sums = (np.bincount(block, values, TEXT_BLOCKS) for values in (None, self.residual_bits))
        return Score(metrics, bits, Blocks(*sums))


def overlap(train: Text, held_out: list[Text]) -> list[float]:
    """For each held-out text, the share of its bytes in lines that also occur in training."""
    table = StringTable()
    lines = [[Strings.lines(block.data) for block in text.blocks()] for text in held_out]
    ids = [np.concatenate([table.add(part) for part in parts]) for parts in lines]
    repeated = np.zeros(len(table) + 1, bool)  # the last place takes the lines not found
    for found in parallel_map(lambda block: table.find(Strings.lines(block.data)), train.blocks()):
        repeated[found] = True
    sizes = (table.strings.lengths + 1) * repeated[:-1]
    return [float(sizes[mine].sum() / len(text)) for mine, text in zip(ids, held_out, strict=True)]
