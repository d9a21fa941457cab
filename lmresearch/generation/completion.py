"""The likeliest next words, as whole words under any tokenizer."""

import codecs
from collections import Counter
from functools import lru_cache
from itertools import islice

import numpy as np
import regex

from lmresearch.models import LanguageModel
from lmresearch.tokenizers import Tokenizer, Word
from lmresearch.tokenizers.lexicon import is_word
from lmresearch.tokenizers.splitting import DIGITS, LETTERS

CONTEXT_TOKENS = 256  # of the text, that the search over subwords reads
MAX_WORD_TOKENS = 24
IN_WORD = regex.compile(f"[{LETTERS}{DIGITS}]*")


def complete(
    model: LanguageModel, tokenizer: Tokenizer, text: str, top: int, beam: int = 64
) -> list[tuple[str, float]]:
    """(word, probability) for the word after `text`, whose own last word is taken as whole."""
    text = text.rstrip(" ")
    context = np.array([tokenizer.encode(text)], np.int64)
    if isinstance(tokenizer, Word):
        p, spellings = model.step(context)[0][0], _spellings(tokenizer)
        words = ((spellings[i].decode(), float(p[i])) for i in np.argsort(-p, kind="stable"))
        return [*islice((pair for pair in words if is_word(pair[0]) and pair[1]), top)]
    starts_line = text[-1:] in ("", "\n")
    found = _search(
        model, tokenizer, context[0, -CONTEXT_TOKENS:], starts_line, top, max(beam, top)
    )
    return [(word, p) for word, p in found.most_common(top) if p]


def _search(
    model: LanguageModel,
    tokenizer: Tokenizer,
    context: np.ndarray,
    starts_line: bool,
    top: int,
    beam: int,
) -> Counter:
    """A beam search. A word's probability is that of its tokens, then of any that ends it."""
    spellings, closing = _spellings(tokenizer), _closing(tokenizer)
    found: Counter = Counter()
    paths, chance, spelled = context[None], np.ones(1), [b""]
    for _ in range(MAX_WORD_TOKENS):
        p = model.step(paths)[0] * chance[:, None]
        if tokenizer.unk is not None:
            p[:, tokenizer.unk] = 0
        for row, data in enumerate(spelled):
            word, _, cut = _parsed(data)
            if word and not cut:
                found[word] += float(p[row, closing].sum())
                p[row, closing] = 0
        floor = found.most_common(top)[-1][1] / 10 if len(found) >= top else 0
        best = np.flatnonzero(p > floor)
        best = best[np.argsort(-p.flat[best], kind="stable")[: 4 * beam]]
        kept = []
        for row, token in zip(*np.unravel_index(best, p.shape), strict=True):
            data = spelled[row] + spellings[token]
            word, ended, _ = _parsed(data)
            if not (starts_line or data[:1] == b" "):
                continue
            if word and ended:  # a token may hold the end of the word, and more
                found[word] += float(p[row, token])
            elif not ended and len(kept) < beam:
                kept.append((row, token, data))
        if not kept:
            break
        rows, tokens, spelled = map(list, zip(*kept, strict=True))
        paths, chance = np.column_stack([paths[rows], tokens]), p[rows, tokens]
    return found


def _parsed(data: bytes) -> tuple[str, bool, bool]:
    """The word after any one space; whether it has ended; whether a character is cut short."""
    text, used = codecs.utf_8_decode(data.removeprefix(b" "), "replace", False)
    word = IN_WORD.match(text)[0]  # type: ignore[index]
    return word, len(word) < len(text), used < len(data.removeprefix(b" "))


@lru_cache(4)
def _spellings(tokenizer: Tokenizer) -> list[bytes]:
    return tokenizer.tokens.tolist()


@lru_cache(4)
def _closing(tokenizer: Tokenizer) -> np.ndarray:
    """Which tokens start with a whole character that is no part of a word."""
    firsts = (
        codecs.utf_8_decode(token[:4], "replace", False)[0][:1] for token in _spellings(tokenizer)
    )
    return np.array([first != "\ufffd" and not IN_WORD.fullmatch(first) for first in firsts])
