"""The likeliest next words, as whole words under any tokenizer."""

import codecs
from collections import Counter
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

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
        model, tokenizer, context[0, -CONTEXT_TOKENS:].tolist(), starts_line, top, max(beam, top)
    )
    return [(word, p) for word, p in found.most_common(top) if p]


class Path(NamedTuple):
    tokens: list[int]
    chance: float
    spelled: bytes  # past the end of the text


def _search(
    model: LanguageModel,
    tokenizer: Tokenizer,
    context: list[int],
    starts_line: bool,
    top: int,
    beam: int,
) -> Counter:
    """A beam search. A word's probability is that of its tokens, then of any that ends it."""
    spellings, closing = _spellings(tokenizer), _closing(tokenizer)
    found: Any = Counter()
    paths = _beginnings(model, tokenizer, context)
    for _ in range(MAX_WORD_TOKENS):
        open_paths: list[Path] = []
        for path in paths:
            word, ended, _ = _parsed(path.spelled)
            if starts_line or path.spelled[:1] in (b"", b" "):
                if word and ended:  # a token may hold the end of the word, and more
                    found[word] += path.chance
                elif not ended and len(open_paths) < beam:
                    open_paths.append(path)
        if not open_paths:
            break
        p = _extended(model, tokenizer, open_paths)
        for row, path in enumerate(open_paths):
            word, _, cut = _parsed(path.spelled)
            if word and not cut:
                found[word] += float(p[row, closing].sum())
                p[row, closing] = 0
        floor = found.most_common(top)[-1][1] / 10 if len(found) >= top else 0
        best = np.flatnonzero(p > floor)
        best = best[np.argsort(-p.flat[best], kind="stable")[: 4 * beam]]
        paths = [
            Path(
                [*open_paths[row].tokens, token],
                float(p[row, token]),
                open_paths[row].spelled + spellings[token],
            )
            for row, token in zip(*np.unravel_index(best, p.shape), strict=True)
        ]
    return found


def _beginnings(model: LanguageModel, tokenizer: Tokenizer, context: list[int]) -> list[Path]:
    """The text as it is and, where tokens span spaces, with a last token that runs on past it."""
    spellings, paths, tail, before = _spellings(tokenizer), [Path(context, 1.0, b"")], b"", 1.0
    for start in reversed(
        range(len(context)) if getattr(tokenizer, "across_spaces", False) else ()
    ):
        tail = spellings[context[start]] + tail
        if b"\n" in tail or len(tail) > tokenizer.tokens.lengths.max():
            break
        p = model.step(np.array([context[:start]], np.int64))[0][0]
        if not (before := before * p[context[start]]):
            break
        paths += [
            Path([*context[:start], token], float(p[token] / before), spelling[len(tail) :])
            for token, spelling in enumerate(spellings)
            if spelling.startswith(tail) and spelling != tail
        ]
    total = sum(path.chance for path in paths)
    return sorted(
        (path._replace(chance=path.chance / total) for path in paths), key=lambda path: -path.chance
    )


def _extended(model: LanguageModel, tokenizer: Tokenizer, paths: list[Path]) -> np.ndarray:
    """The chance of each path with each known token after it."""
    p = np.empty((len(paths), model.vocab_size))
    for length in {len(path.tokens) for path in paths}:
        rows = [row for row, path in enumerate(paths) if len(path.tokens) == length]
        p[rows] = model.step(np.array([paths[row].tokens for row in rows], np.int64))[0]
    if tokenizer.unk is not None:
        p[:, tokenizer.unk] = 0
    return p * np.array([[path.chance] for path in paths])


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
