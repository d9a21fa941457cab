"""Choosing among versions of a line, by the bits of the whole line."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lmresearch.corpus import Block
from lmresearch.generation.completion import next_words
from lmresearch.generation.scoring import Scorer, starts_spaced_word
from lmresearch.models.ngram import NGramModel
from lmresearch.support.errors import UserError
from lmresearch.tokenizers import Word
from lmresearch.tokenizers.lexicon import Lexicon, is_word, word_splitter

MAX_WORDS = 300  # in a line; the work grows with the square of this
COUNT_TOKENS, NEURAL_TOKENS = 1_000_000, 40_000  # that one question may have the model score
NEURAL_PRODUCTS = 250_000_000_000  # tokens times parameters, so that a large network scores fewer

# The default cost of an edit is the bits to say how the line went wrong: that something did and
# where, plus the word that crept in, if one did. Without that, deleting almost always wins.
MISTAKE_BITS = 10.0  # leaves about 95% of clean validation lines alone
MISSPELLING_BITS = 14.0
BITS_PER_LETTER = 4.0  # of a word that the lexicon lacks


def cloze(
    scorer: Scorer, lexicon: Lexicon, line: str, candidates: Sequence[str], top: int
) -> list[dict[str, Any]]:
    """The best fillers for `___`, each with its share of the probability of all that were tried."""
    parts = re.split("_{3,}", line)
    if len(parts) != 2:
        raise UserError('The line needs exactly one gap, as in "I saw the ___ run".')
    _word_spans(scorer, line)
    if not candidates:
        room = _affordable_lines(scorer, line) // 2
        candidates = _likely(scorer, parts[0], room, beam=200) + _proposable(
            scorer, lexicon.words[:room]
        )
    if not (fillers := [*dict.fromkeys(candidates)]):
        raise UserError("This model knows no words to fill the gap with. Give candidates.")
    bits = scorer.total_bits([filler.join(parts) for filler in fillers])
    weights = np.exp2(bits.min() - bits) if np.isfinite(bits.min()) else np.zeros(len(bits))
    shares = weights / (weights.sum() or 1)
    return [
        {
            "word": fillers[i],
            "probability": float(shares[i]),
            "bits": float(bits[i]),
            "text": fillers[i].join(parts),
        }
        for i in np.argsort(bits, kind="stable")[:top]
    ]


def correct(
    scorer: Scorer, lexicon: Lexicon, line: str, cost: float | None, top: int
) -> list[dict[str, Any]]:
    """The line and its versions one edit away, by bits plus the edit's cost, best first."""
    if cost is not None and not cost >= 0:
        raise UserError("The cost of an edit is a number of bits, 0 or more.")
    versions = {line: ("none", 0.0)}
    for text, edit, extra in _edits(scorer, lexicon, line):
        price = MISTAKE_BITS + extra if cost is None else cost
        if text not in versions or price < versions[text][1]:
            versions[text] = edit, price
    records = [
        {"text": text, "edit": edit, "bits": bits, "cost": price}
        for (text, (edit, price)), bits in zip(
            versions.items(), scorer.total_bits([*versions]).tolist(), strict=True
        )
    ]
    return sorted(records, key=lambda record: record["bits"] + record["cost"])[:top]  # type: ignore


def _edits(scorer: Scorer, lexicon: Lexicon, line: str) -> Iterator[tuple[str, str, float]]:
    """Each version, what was done to get it, and the bits of what that took out."""
    spans = _word_spans(scorer, line)
    room = min(max(_affordable_lines(scorer, line) // (4 * len(spans) + 4), 2), 200)
    common, letters = _proposable(scorer, lexicon.words[:room]), {*"".join(lexicon.words[:3000])}

    def proposals(start: int) -> list[str]:
        return _likely(scorer, line[:start], room, beam=12) + common

    for start, end in spans:
        before, word, after = line[:start], line[start:end], line[end:]
        unseen = max(lexicon.bits.values(), default=0) + BITS_PER_LETTER * len(word)
        taken = lexicon.bits.get(word, unseen)
        without = before + after[1:] if after[:1] == " " else before.removesuffix(" ") + after
        if len(spans) > 1:
            yield without, f"drop {word}", taken
        near = _proposable(scorer, sorted(_respellings(word, letters) & lexicon.bits.keys()))
        for other in near:
            yield (
                before + other + after,
                f"replace {word} with {other}",
                min(taken, MISSPELLING_BITS),
            )
        for other in proposals(start):
            yield before + other + after, f"replace {word} with {other}", taken
            yield before + _spaced(other, word) + after, f"insert {other}", 0
    for _, end in spans[-1:]:
        for other in proposals(end):
            yield _spaced(line[:end], other) + line[end:], f"insert {other}", 0
    for (a, b), (c, d) in pairwise(spans):
        yield (
            line[:a] + line[c:d] + line[b:c] + line[a:b] + line[d:],
            f"swap {line[a:b]} {line[c:d]}",
            0,
        )


def _spaced(before: str, after: str) -> str:
    return before + " " * bool(before[-1:].strip() and starts_spaced_word(after)) + after


def _respellings(word: str, letters: set[str]) -> set[str]:
    """One letter dropped, added or changed, or two exchanged."""
    cuts = [(word[:i], word[i:]) for i in range(len(word) + 1)] if len(word) <= 30 else []
    changed = {a + letter + b[n:] for a, b in cuts for letter in ["", *letters] for n in (0, 1)}
    return {*filter(is_word, changed | {a + b[1::-1] + b[2:] for a, b in cuts})} - {word}


def _word_spans(scorer: Scorer, line: str) -> list[tuple[int, int]]:
    if "\n" in line:
        raise UserError("Give one line at a time.")
    spans, end = [], 0
    for piece in word_splitter(scorer.tokenizer).pieces(Block.of(line)).tolist():
        start = max(line.find(word := piece.decode(), end), end)
        end = start + len(word)
        spans += [(start, end)] * is_word(word)
    if len(spans) > MAX_WORDS or len(line) > 30 * MAX_WORDS:
        raise UserError(f"A line may have {MAX_WORDS} words at most. Split it into sentences.")
    return spans


def _affordable_lines(scorer: Scorer, line: str) -> int:
    tokens = min(NEURAL_TOKENS, NEURAL_PRODUCTS // scorer.model.parameters)
    tokens = COUNT_TOKENS if isinstance(scorer.model, NGramModel) else tokens
    return max(tokens // (len(scorer.tokenizer.encode(line)) + 2), 100)


def _likely(scorer: Scorer, before: str, count: int, beam: int) -> list[str]:
    count = count if isinstance(scorer.tokenizer, Word) else min(count, beam)
    return [word for word, _ in next_words(scorer.model, scorer.tokenizer, before, count, beam)]


def _proposable(scorer: Scorer, words: list[str]) -> list[str]:
    """Those that the model does not see as `<unk>`."""
    ids = scorer.tokenizer.analyse(Block.of("\n".join(words) + "\n")).ids
    unknown = {*np.cumsum(ids == scorer.tokenizer.eos)[ids == scorer.tokenizer.unk].tolist()}
    return [word for i, word in enumerate(words) if i not in unknown]
