"""One token for each Unicode character."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from lmresearch.corpus import Block, Text
from lmresearch.support.kernels import frozen, kernel
from lmresearch.support.machine import parallel_map
from lmresearch.support.settings import Count
from lmresearch.support.strings import Strings
from lmresearch.tokenizers import huggingface
from lmresearch.tokenizers.base import (
    NEWLINE,
    UNKNOWN,
    Dropped,
    Encoding,
    Tokenizer,
    most_frequent,
    require_markers,
)
from lmresearch.tokenizers.splitting import CODE_POINTS, character_at


class Char(Tokenizer):
    """Drops only the spelling of characters that are not in the vocabulary."""

    unk: int = 1

    def __init__(
        self, vocab_size: Annotated[int, Meta(ge=3)] | None = None, fit_bytes: Count | None = None
    ) -> None:
        self.fit_bytes = fit_bytes
        self._room = vocab_size and vocab_size - 2

    def fit(self, text: Text) -> None:
        counts = np.zeros(CODE_POINTS, np.int64)
        for found in parallel_map(
            lambda block: np.bincount(code_points(block.data)), text.sample(self.fit_bytes).blocks()
        ):
            counts[: len(found)] += found
        counts[ord("\n")] = 0
        chosen = most_frequent(counts, 1, self._room)
        self.tokens = Strings.of([NEWLINE, UNKNOWN]) + spelled(chosen)
        self._index()

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        require_markers(self.tokens)
        self._index()

    def _index(self) -> None:
        self._ids = np.full(CODE_POINTS, self.unk, np.int32)
        self._ids[code_points(self.tokens[2:].joined())] = np.arange(2, self.vocab_size)
        self._ids[ord("\n")] = self.eos

    def analyse(self, block: Block) -> Encoding:
        codes = code_points(block.data)
        ids = self._ids[codes]
        unknown = np.flatnonzero(ids == self.unk)
        return Encoding(ids, {"spelling": Dropped(unknown, spelled(codes[unknown]))})

    def token_ends(self, block: Block, ids: np.ndarray) -> np.ndarray:
        starts = np.flatnonzero(block.data & 0xC0 != 0x80)
        return np.append(starts, len(block.data))[1:]

    def huggingface(self) -> dict[str, Any]:
        return huggingface.word_level(self.tokens, r"[\s\S]") | {"decoder": {"type": "Fuse"}}


def spelled(codes: np.ndarray) -> Strings:
    return Strings.of(chr(code).encode() for code in codes.tolist())


def code_points(data: np.ndarray) -> np.ndarray:
    codes = np.empty(len(data), np.int64)
    return codes[: _decode(frozen(data), codes)]


@kernel
def _decode(data: np.ndarray, codes: np.ndarray) -> int:
    i = count = 0
    while i < len(data):
        codes[count], size = character_at(data, i)
        i, count = i + size, count + 1
    return count
