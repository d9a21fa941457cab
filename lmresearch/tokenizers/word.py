"""Words, with `<unk>` for the rare ones."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from lmresearch.corpus import Block, Text
from lmresearch.support.settings import Count
from lmresearch.support.string_table import StringTable, distinct
from lmresearch.support.strings import Strings
from lmresearch.tokenizers import huggingface
from lmresearch.tokenizers.base import (
    NEWLINE,
    UNKNOWN,
    Dropped,
    Encoding,
    Ids,
    Tokenizer,
    most_frequent,
    require_markers,
)
from lmresearch.tokenizers.splitting import (
    DIGITS,
    LETTERS,
    Kind,
    Splitter,
    count_pieces,
    kinds,
    kinds_with_ascii_blanks,
)

IN_WORD = Kind.LETTER, Kind.DIGIT
GAP = Kind.SPACE, Kind.BLANK
MAX_SPELLING_EXAMPLES = 30_000


def _at_line_ends(before: Kind, this: Kind, _: Kind) -> bool:
    return Kind.NEWLINE in (before, this)


SPLITTERS = {
    "whitespace": Splitter(_at_line_ends, GAP),
    "ascii_whitespace": Splitter(_at_line_ends, GAP, kinds_with_ascii_blanks),
    "punctuation": Splitter(lambda before, this, _: not {before, this} <= set(IN_WORD), GAP),
}
PATTERNS = {
    "whitespace": r"\n|\S+",
    "ascii_whitespace": r"\n|[^ \t\n\x0b\f\r]+",
    "punctuation": rf"\n|<unk>|[{LETTERS}{DIGITS}]+|\S",
}

# A gap is coded given its neighbours' classes. Each punctuation mark has a class after these.
LINE_EDGE, WORD, CLASSES = 0, 1, 1 << 15


class Word(Tokenizer):
    """Drops the gaps between words, the spelling of unknown words and, if asked, their case."""

    unk: int = 1

    def __init__(
        self,
        split: Literal["whitespace", "punctuation", "ascii_whitespace"] = "punctuation",
        min_count: Count = 2,
        vocab_size: Annotated[int, Meta(ge=3)] | None = None,
        lowercase: bool = False,
        fit_bytes: Count | None = None,
    ) -> None:
        self.fit_bytes = fit_bytes
        self.split, self.min_count, self.lowercase = split, min_count, lowercase
        self._room = vocab_size and vocab_size - 2

    def fit(self, text: Text) -> None:
        words, counts = count_pieces(text.sample(self.fit_bytes), self.pieces)
        if self.lowercase:
            words, ids = distinct(_lowered(words))
            counts = np.bincount(ids, counts).astype(np.int64)
        counts[StringTable(Strings.of([NEWLINE, UNKNOWN])).find(words) >= 0] = 0
        self.use_words(words[most_frequent(counts, self.min_count, self._room)])

    def use_words(self, words: Strings) -> None:
        """Take `words` as the vocabulary, after `<eos>` and `<unk>`."""
        self._index(Strings.of([NEWLINE, UNKNOWN]) + words)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        require_markers(self.tokens)
        self._index(self.tokens)

    def _index(self, tokens: Strings) -> None:
        self.tokens, self._table = tokens, StringTable(tokens)
        first_size = 1 + np.searchsorted([0xC0, 0xE0, 0xF0], tokens.data[tokens.starts], "right")
        single = np.flatnonzero(tokens.lengths == first_size)
        codes = np.array([ord(token.decode()) for token in tokens[single].tolist()], np.int64)
        marks = single[kinds()[codes] == Kind.MARK][: CLASSES - 2]
        self._classes = np.full(len(tokens), WORD, np.int32)
        self._classes[marks] = np.arange(2, len(marks) + 2)
        self._classes[self.eos] = LINE_EDGE

    def analyse(self, block: Block) -> Encoding:
        pieces = self.pieces(block)
        if self.lowercase:
            forms, form = distinct(pieces)
            lowered = _lowered(forms)
            ids = self._table.find(lowered)[form]
        else:
            ids = self._table.find(pieces)
        ids[ids < 0] = self.unk

        classes = np.append(np.int32(WORD if block.follows_word else LINE_EDGE), self._classes[ids])
        gaps = Strings(block.data, np.append(0, pieces.ends)[:-1], pieces.starts)
        unknown = np.flatnonzero(ids == self.unk)
        dropped = {
            "gap": Dropped(np.arange(len(ids)), gaps, classes[:-1] * CLASSES + classes[1:]),
            "spelling": Dropped(unknown, pieces[unknown]),
        }
        if self.lowercase:
            known = np.flatnonzero(ids > self.unk)
            cases = Strings.of(map(_case, forms.tolist(), lowered.tolist(), strict=True))
            dropped["case"] = Dropped(known, cases[form[known]], ids[known])
        return Encoding(ids, dropped)

    def token_ends(self, block: Block, ids: np.ndarray) -> np.ndarray:
        return self.pieces(block).ends

    def examples(self) -> dict[str, Strings]:
        """The rarest known words are the most like unknown ones."""
        return {"spelling": self.tokens[2:][-MAX_SPELLING_EXAMPLES:]}

    def pieces(self, block: Block) -> Strings:
        pieces = SPLITTERS[self.split](block)
        return _rejoin_unknown(pieces, self.lowercase) if self.split == "punctuation" else pieces

    def decode(self, ids: Ids) -> str:
        """Ids hold no spacing, so one space goes between each two words of a line."""
        words = b" ".join(self.tokens[np.asarray(ids, np.int64)].tolist())
        return words.replace(b" \n", b"\n").replace(b"\n ", b"\n").decode()

    def huggingface(self) -> dict[str, Any]:
        return huggingface.word_level(self.tokens, PATTERNS[self.split]) | {
            "normalizer": {"type": "Lowercase"} if self.lowercase else None
        }


def _rejoin_unknown(pieces: Strings, any_case: bool) -> Strings:
    """Keep a literal `<unk>` whole, which splitting at punctuation cut in three."""
    found = np.flatnonzero(pieces.data[: -len(UNKNOWN) + 1] == UNKNOWN[0])
    for offset, byte in enumerate(UNKNOWN):
        fold = 32 * (any_case and chr(byte).isalpha())
        found = found[pieces.data[found + offset] | fold == byte]
    if not len(found):
        return pieces
    first = np.searchsorted(pieces.starts, found)
    starts = np.delete(pieces.starts, np.append(first + 1, first + 2))
    return Strings(pieces.data, starts, np.delete(pieces.ends, np.append(first, first + 1)))


def _lowered(words: Strings) -> Strings:
    # Letter by letter: str.lower alone would give a final sigma a form of its own.
    return Strings.of(w.decode().replace("Σ", "σ").lower().encode() for w in words.tolist())


def _case(form: bytes, lowered: bytes) -> bytes:
    """How to get `form` back: nothing, Capitalize, Upper case, or = and the form itself."""
    if form == lowered:
        return b""
    word = lowered.decode()
    rules = {word.upper().encode(): b"U", word.capitalize().encode(): b"C"}
    return rules.get(form, b"=" + form)
