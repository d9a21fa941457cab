"""Scoring held-out text."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lmresearch.corpus import Block, Text
from lmresearch.evaluation.metrics import TEXT_BLOCKS, Blocks, Score
from lmresearch.evaluation.residual import Residual
from lmresearch.models import LanguageModel
from lmresearch.tokenizers import Tokenizer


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
        line_tokens = tokenizer.line_ends(tokens)
        data = np.frombuffer(text.data, np.uint8)[: len(text) - 1]
        line_bytes = np.flatnonzero(data == ord("\n")) + 1
        byte_ends = np.interp(
            np.arange(len(tokens)), np.r_[-1, line_tokens], np.r_[0, line_bytes, len(text)]
        )
        return cls(tokens, bits, byte_ends, float(np.mean(tokens == tokenizer.unk)), text.sha256)

    @cached_property
    def blocks(self) -> Blocks:
        block = ((self.byte_ends - 0.5) * (TEXT_BLOCKS / self.byte_ends[-1])).astype(int).clip(0)
        return Blocks(*(np.bincount(block, x, TEXT_BLOCKS) for x in (None, self.residual_bits)))

    def score(self, model: LanguageModel) -> Score:
        return self.scored_with(0.0 - model.log2_probabilities(self.tokens))

    def scored_with(self, bits: np.ndarray) -> Score:
        """The score of the first `len(bits)` tokens, given a model's bits for each."""
        residual_bits, size = self.residual_bits[: len(bits)].sum(), self.byte_ends[len(bits) - 1]
        of_text = self.unknown_rate, self.sha256, self.blocks
        return Score(self.tokens[: len(bits)], bits, float(residual_bits), float(size), *of_text)
