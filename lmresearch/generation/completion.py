"""The likeliest next words, as whole words under any tokenizer."""

import codecs
from collections import Counter
from functools import lru_cache
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
import regex

from lmresearch.corpus import Block
from lmresearch.generation.scoring import Scorer
from lmresearch.models import LanguageModel
from lmresearch.tokenizers import Encoding, Tokenizer, Word
from lmresearch.tokenizers.lexicon import is_word
from lmresearch.tokenizers.splitting import DIGITS, LETTERS

CONTEXT_TOKENS = 256  # of the text, that the search over subwords reads
MAX_WORD_TOKENS = 24
JOINERS, MAX_JOINERS = "'’-_", 3  # as in don't and mother-in-law
PART, JOINER = f"[{LETTERS}{DIGITS}]", f"[{regex.escape(JOINERS)}]"
# A word, then a joiner at the very end, after which the word may go on.
WORD = regex.compile(rf"({PART}+(?:{JOINER}{PART}+)*|)((?<=.){JOINER}\Z)?")


def complete(scorer: Scorer, text: str, top: int) -> list[tuple[str, float]]:
    """(word, probability) for the word after `text`, whose own last word is taken as whole."""
    model, tokenizer = scorer.model, scorer.tokenizer
    if not isinstance(tokenizer, Word):
        return next_words(model, tokenizer, text, top)
    # This tokenizer may cut a word at a joiner. Move each such word's chance from its first part.
    found: Any = Counter(dict(next_words(model, tokenizer, text, max(2 * top, 20))))
    context, growing = tokenizer.encode(text)[-CONTEXT_TOKENS:], dict(found)
    joiners, spellings = _joiners(scorer, [*found][:1]), _spellings(tokenizer)
    lone_joiners = tokenizer.encode(JOINERS)
    for _ in range(MAX_JOINERS if joiners else 0):
        floor = found.most_common(top)[-1][1] / 100
        paths = [Path(context + tokenizer.encode(w), p, w.encode()) for w, p in growing.items()]
        joined = [
            Path([*path.tokens, token], row[token] * tight, path.spelled + spellings[token])
            for path, row in zip(paths, _extended(model, tokenizer, paths), strict=True)
            for token, tight in joiners.items()
            if row[token] * tight > floor
        ]
        growing = {}
        for path, row in zip(joined, _extended(model, tokenizer, joined), strict=True):
            row[_closing(tokenizer)] = row[lone_joiners] = 0
            found[path.spelled.decode()[:-1]] -= float(row.sum())
            for token in np.flatnonzero(row > floor):
                growing[(path.spelled + spellings[token]).decode()] = float(row[token])
        found.update(growing)
        growing = dict(Counter(growing).most_common(2 * top))
    return [(word, p) for word, p in found.most_common(top) if p > 0]


def _joiners(scorer: Scorer, words: list[str]) -> dict[int, float]:
    """Each joiner that is a token of its own, with the chance that no space is beside it."""
    chances = {}
    for joiner, word in product(JOINERS, words):
        ids, dropped = scorer.tokenizer.analyse(Block.of(word + joiner + word))
        if len(ids) == 3 and ids[1] != scorer.tokenizer.unk:
            gap_bits = scorer.residual.bits(Encoding(ids, {"gap": dropped["gap"]}))
            chances[int(ids[1])] = 2 ** -gap_bits[1:].sum()
    return chances


def next_words(
    model: LanguageModel, tokenizer: Tokenizer, text: str, top: int, beam: int = 64
) -> list[tuple[str, float]]:
    """Like `complete`, except that a word tokenizer's words are single tokens."""
    text = text.rstrip(" ")
    context = np.array([tokenizer.encode(text)], np.int64)
    if isinstance(tokenizer, Word):
        p, spellings = model.step(context)[0][0], _spellings(tokenizer)
        words = ((spellings[i].decode(), float(p[i])) for i in np.argsort(-p, kind="stable"))
        return [*islice((pair for pair in words if is_word(pair[0]) and pair[1]), top)]
    # No space comes before a line's first word, nor after a token that ends with its own.
    spaced = not context.size or _spellings(tokenizer)[context[0, -1]][-1:].isspace()
    found = _search(
        model, tokenizer, context[0, -CONTEXT_TOKENS:].tolist(), spaced, top, max(beam, top)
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
    spaced: bool,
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
            if spaced or path.spelled[:1] in (b"", b" "):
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
    return p * np.array([path.chance for path in paths])[:, None]


def _parsed(data: bytes) -> tuple[str, bool, bool]:
    """The word after any one space; whether it has ended; whether a character is cut short."""
    text, used = codecs.utf_8_decode(data.removeprefix(b" "), "replace", False)
    found: Any = WORD.match(text)
    return found[1], found.end() < len(text), used < len(data.removeprefix(b" "))


@lru_cache(4)
def _spellings(tokenizer: Tokenizer) -> list[bytes]:
    return tokenizer.tokens.tolist()


@lru_cache(4)
def _closing(tokenizer: Tokenizer) -> np.ndarray:
    """Which tokens end any word that comes before them."""
    closes = regex.compile(rf"{JOINER}?+(?!{PART}|\ufffd).", regex.DOTALL).match
    starts = (codecs.utf_8_decode(t[:8], "replace", False)[0] for t in _spellings(tokenizer))
    return np.array([bool(closes(start)) for start in starts])
