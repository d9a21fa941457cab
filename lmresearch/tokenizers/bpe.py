"""Byte-pair encoding (Sennrich et al. 2016): merge the most frequent pair, again and again."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from lmresearch.corpus import Block, Text
from lmresearch.support.settings import Count
from lmresearch.support.string_table import distinct
from lmresearch.support.strings import Strings, join_spans
from lmresearch.tokenizers import huggingface
from lmresearch.tokenizers.base import MAX_VOCABULARY, Encoding, Tokenizer, most_frequent
from lmresearch.tokenizers.char import code_points, spelled
from lmresearch.tokenizers.merges import Merges, learn_merges
from lmresearch.tokenizers.splitting import (
    CODE_POINTS,
    DIGITS,
    LETTERS,
    WHITE,
    Kind,
    Splitter,
    count_pieces,
)

BYTES = 256
MAX_LEARNING_BYTES = 1 << 25  # of distinct pieces; learning takes about 40 times this in memory


def _begins_word(before: Kind, this: Kind, after: Kind) -> bool:
    """A piece is letters, digits or marks with the one space before them, or other blanks."""
    if Kind.NEWLINE in (before, this):
        return True
    if this in WHITE:
        return before not in WHITE or (this == Kind.SPACE and after not in WHITE)
    return before not in (this, Kind.SPACE)


WORDS = Splitter(_begins_word)
LINES = Splitter(lambda before, this, _: Kind.NEWLINE in (before, this))
WORD_PATTERN = rf"\n| ?[{LETTERS}]+| ?{DIGITS}+| ?[^\s{LETTERS}{DIGITS}]+|[^\S\n]+?(?= \S)|[^\S\n]+"


class BPE(Tokenizer):
    """Ids are the 256 bytes, then any longer characters of the alphabet, then the merges.

    With `alphabet=char` no token splits a character, except that one outside the alphabet is
    spelled in bytes. So nothing is ever dropped.
    """

    eos = ord("\n")

    def __init__(
        self,
        vocab_size: Annotated[int, Meta(ge=BYTES)] = 4000,
        alphabet: Literal["byte", "char"] = "byte",
        across_spaces: bool = False,
        fit_bytes: Count | None = None,
    ) -> None:
        self.fit_bytes = fit_bytes
        self._room = min(vocab_size, MAX_VOCABULARY) - BYTES
        self.alphabet, self.across_spaces = alphabet, across_spaces
        self._split = LINES if across_spaces else WORDS

    def fit(self, text: Text) -> None:
        pieces, counts = count_pieces(text.sample(self.fit_bytes), self._split)
        if pieces.lengths.sum() > MAX_LEARNING_BYTES:
            pieces, counts = _sample(pieces, counts)
        characters = np.zeros(0, np.int64)
        if self.alphabet == "char":
            frequency = np.bincount(code_points(pieces.joined()))
            frequency[:128] = 0
            characters = most_frequent(frequency, 1, self._room)
        self._use_characters(characters)
        symbols, lengths = self._symbols(pieces)
        first_id, room = BYTES + len(characters), self._room - len(characters)
        self._use_merges(learn_merges(symbols, lengths, counts, first_id, room))

    @property
    def merges(self) -> np.ndarray:
        """The two ids that each merge joins, in order, (merges, 2)."""
        return self._merges.pairs

    def state(self) -> dict[str, np.ndarray]:
        return {"characters": self._characters, "merges": self._merges.pairs}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        if (state["characters"] < 128).any():
            raise ValueError("its alphabet repeats a byte")
        self._use_characters(state["characters"])
        self._use_merges(state["merges"])

    def _use_characters(self, characters: np.ndarray) -> None:
        self._characters = characters
        self._character_ids = np.zeros(CODE_POINTS, np.int32)
        self._character_ids[characters] = BYTES + np.arange(len(characters))

    def _use_merges(self, pairs: np.ndarray) -> None:
        tokens = [bytes([byte]) for byte in range(BYTES)] + spelled(self._characters).tolist()
        self._merges = Merges(pairs, first_id=len(tokens))
        size = 0
        for left, right in pairs.tolist():
            tokens.append(tokens[left] + tokens[right])
            if (size := size + len(tokens[-1])) > 1 << 30:
                raise ValueError("the merges spell more than 1 GB")
        self.tokens = Strings.of(tokens)

    def _symbols(self, pieces: Strings) -> tuple[np.ndarray, np.ndarray]:
        """The pieces in the alphabet's ids, end to end, and how many ids each has."""
        data = pieces.joined()
        symbols = data.astype(np.int32)
        if not len(self._characters):
            return symbols, pieces.lengths
        leads = data & 0xC0 != 0x80
        whole = self._character_ids[code_points(data)][np.cumsum(leads) - 1]  # for each byte
        kept = leads | (whole == 0)
        ends = np.cumsum(kept)[np.cumsum(pieces.lengths) - 1]
        return np.where(whole > 0, whole, symbols)[kept], np.diff(ends, prepend=0)

    def analyse(self, block: Block) -> Encoding:
        pieces, piece = distinct(self._split(block))
        ids, starts, ends = self._merges.apply(*self._symbols(pieces))
        return Encoding(join_spans(ids, starts[piece], ends[piece]), {})

    def huggingface(self) -> dict[str, Any]:
        pattern = r"\n|[^\n]+" if self.across_spaces else WORD_PATTERN
        return huggingface.bpe(self.tokens, self._merges.pairs, pattern, self.alphabet)


def _sample(pieces: Strings, counts: np.ndarray) -> tuple[Strings, np.ndarray]:
    """The most frequent pieces that fit the limit, with ties spread over the whole text."""
    order = np.random.RandomState(0).permutation(len(counts))
    order = order[np.argsort(-counts[order], kind="stable")]
    pieces = pieces[order]
    last = np.searchsorted(np.cumsum(pieces.lengths), MAX_LEARNING_BYTES)
    pieces = pieces[: last + 1]
    ends = np.minimum(pieces.ends, pieces.starts + MAX_LEARNING_BYTES)
    return Strings(pieces.data, pieces.starts, ends), counts[order[: last + 1]]
