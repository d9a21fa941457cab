"""A few tokens and the bits that a run gave them, to detect that a user's class has changed."""

from collections.abc import Mapping

import numpy as np

from lmresearch.models import LanguageModel
from lmresearch.tokenizers import Tokenizer

PIECES, PIECE_TOKENS = 4, 16  # from all through the training text
ROUNDING_BITS = 2e-3


def make_probe(
    model: LanguageModel, tokenizer: Tokenizer, train: np.ndarray
) -> dict[str, np.ndarray]:
    starts = np.arange(PIECES) * len(train) // PIECES
    text = "".join(tokenizer.decode(train[at : at + PIECE_TOKENS]) + "\n" for at in starts)
    tokens = np.array(tokenizer.encode(text), np.int32)
    bits = -model.log2_probabilities(tokens)
    return {"text": np.frombuffer(text.encode(), np.uint8), "tokens": tokens, "bits": bits}


def passes(probe: Mapping[str, np.ndarray], model: LanguageModel, tokenizer: Tokenizer) -> bool:
    if tokenizer.encode(probe["text"].tobytes().decode()) != probe["tokens"].tolist():
        return False
    return np.allclose(
        -model.log2_probabilities(probe["tokens"]), probe["bits"], atol=ROUNDING_BITS
    )
