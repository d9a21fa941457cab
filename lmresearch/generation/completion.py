"""The likeliest next words, as whole words under any tokenizer."""

import codecs
from collections import Counter, defaultdict
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import regex

from lmresearch.models import LanguageModel
from lmresearch.tokenizers import Tokenizer, Word
from lmresearch.tokenizers.lexicon import JOINERS, Lexicon, is_word
from lmresearch.tokenizers.splitting import DIGITS, LETTERS

CONTEXT_TOKENS = 256  # of the text, that the search over subwords reads
MAX_WORD_TOKENS = 24
MAX_JOINERS = 3  # in one word
PART, JOINER = f"[{LETTERS}{DIGITS}]", f"[{regex.escape(JOINERS)}]"
# A word, then a joiner at the very end, after which the word may go on.
WORD = regex.compile(rf"({PART}+(?:{JOINER}{PART}+)*|)((?<=.){JOINER}\Z)?")


def complete(
    model: LanguageModel, tokenizer: Tokenizer, lexicon: Lexicon, text: str, top: int
) -> list[tuple[str, float]]:
    """(word, probability) for the word after `text`, whose own last word is taken as whole."""
    if not isinstance(tokenizer, Word) or not lexicon.compounds:
        return next_words(model, tokenizer, text, top)
    # This tokenizer cuts "don't" in three. Move its probability from "don" to the whole word.
    following = _compounds(tokenizer, lexicon)
    found: Any = Counter(dict(next_words(model, tokenizer, text, max(2 * top, 20))))
    context, spellings = tokenizer.encode(text)[-CONTEXT_TOKENS:], _spellings(tokenizer)
    floor = min((p for _, p in found.most_common(top)), default=0) / 100

    def grown(paths: list[Hypothesis], key_tokens: int) -> list[Hypothesis]:
        """Each path with each token that follows its last `key_tokens` inside a compound."""
        paths = [path for path in paths if (*path.tokens[-key_tokens:],) in following]
        return [
            path.then(token, spellings[token], row[token], state)
            for path, row, state in zip(paths, *_extended(model, tokenizer, paths), strict=True)
            for token in following[(*path.tokens[-key_tokens:],)]
            if row[token] > floor
        ]

    paths = [
        Hypothesis(context + tokenizer.encode(word), p, word.encode()) for word, p in found.items()
    ]
    for _ in range(MAX_JOINERS):
        for path in (paths := grown(grown(paths, 1), 2)):
            ending = spellings[path.tokens[-2]] + spellings[path.tokens[-1]]
            found[path.spelled.removesuffix(ending).decode()] -= path.probability
            found[path.spelled.decode()] += path.probability
    return [(word, p) for word, p in found.most_common(top) if p > 0]


def _compounds(tokenizer: Tokenizer, lexicon: Lexicon) -> dict[tuple[int, ...], set[int]]:
    """The joiners that follow each word, and the words that follow each word and joiner."""
    is_compound = regex.compile(f"{PART}+{JOINER}{PART}+").fullmatch
    texts = filter(
        is_compound, (text.decode(errors="replace") for text in lexicon.compounds.tolist())
    )
    ids, following = tokenizer.encode(" ".join(texts)), defaultdict[tuple[int, ...], set[int]](set)
    for word, joiner, other in zip(ids[0::3], ids[1::3], ids[2::3], strict=False):
        following[word,].add(joiner)
        following[word, joiner].add(other)
    return following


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


class Hypothesis(NamedTuple):
    tokens: list[int]
    probability: float
    spelled: bytes  # past the end of the text
    state: Any = None  # for `LanguageModel.step_beam`

    def then(self, token: int, spelling: bytes, probability: float, state: Any) -> Hypothesis:
        return Hypothesis([*self.tokens, token], float(probability), self.spelled + spelling, state)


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
        open_paths: list[Hypothesis] = []
        for path in paths:
            word, ended, _ = _parsed(path.spelled)
            if spaced or path.spelled[:1] in (b"", b" "):
                if word and ended:  # a token may hold the end of the word, and more
                    found[word] += path.probability
                elif not ended and len(open_paths) < beam:
                    open_paths.append(path)
        if not open_paths:
            break
        p, states = _extended(model, tokenizer, open_paths)
        for row, path in enumerate(open_paths):
            word, _, cut = _parsed(path.spelled)
            if word and not cut:
                found[word] += float(p[row, closing].sum())
                p[row, closing] = 0
        floor = found.most_common(top)[-1][1] / 10 if len(found) >= top else 0
        best = np.flatnonzero(p > floor)
        best = best[np.argsort(-p.flat[best], kind="stable")[: 4 * beam]]
        paths = [
            open_paths[row].then(token, spellings[token], p[row, token], states[row])
            for row, token in zip(*np.unravel_index(best, p.shape), strict=True)
        ]
    return found


def _beginnings(model: LanguageModel, tokenizer: Tokenizer, context: list[int]) -> list[Hypothesis]:
    """The text as it is and, where tokens span spaces, with a last token that runs on past it."""
    paths = [Hypothesis(context, 1.0, b"")]
    if not getattr(tokenizer, "across_spaces", False):
        return paths
    spellings, tail, before = _spellings(tokenizer), b"", 1.0
    for start in reversed(range(len(context))):
        tail = spellings[context[start]] + tail
        if b"\n" in tail or len(tail) > tokenizer.tokens.lengths.max():
            break
        p = model.step(np.array([context[:start]], np.int64))[0][0]
        if not (before := before * p[context[start]]):
            break
        paths += [
            Hypothesis([*context[:start], token], float(p[token] / before), spelling[len(tail) :])
            for token, spelling in enumerate(spellings)
            if spelling.startswith(tail) and spelling != tail
        ]
    total = sum(path.probability for path in paths)
    return sorted(
        (path._replace(probability=path.probability / total) for path in paths),
        key=lambda path: -path.probability,
    )


def _extended(
    model: LanguageModel, tokenizer: Tokenizer, paths: list[Hypothesis]
) -> tuple[np.ndarray, list[Any]]:
    """The probability of each path with each known token after it, and each path's state."""
    p, states = model.step_beam([path.tokens for path in paths], [path.state for path in paths])
    if tokenizer.unk is not None:
        p[:, tokenizer.unk] = 0
    return p * np.array([path.probability for path in paths])[:, None], states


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
