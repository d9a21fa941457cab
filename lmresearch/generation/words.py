"""Each word's surprisal, whatever the tokens are.

A token that starts with a space also says that the word before it has ended, so that part of its
bits belongs to the word before (Pimentel and Meister 2024; Oh and Schuler 2024).
"""

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np

from lmresearch.corpus import Block
from lmresearch.generation.scored import Scored
from lmresearch.models import LanguageModel
from lmresearch.tokenizers import Strings, Tokenizer
from lmresearch.tokenizers.base import display_name
from lmresearch.tokenizers.word import SPLITTERS

BLANK = re.compile(rb"\s")


def word_surprisals(
    model: LanguageModel, tokenizer: Tokenizer, scored: Scored
) -> list[list[dict[str, Any]]]:
    """For each line, `word` and `bits` for whatever stands between blanks, then for its end."""
    words, line = _words_of_lines(scored)  # each line's end counts as its last word
    is_end = words.ends == scored.byte_ends[line]
    token_ends = tokenizer.token_ends(scored.block, scored.ids)

    # For each word, the position of the first token that reaches past it, (words,).
    next_token = np.searchsorted(token_ends, words.ends, "right")
    next_token = next_token.clip(scored.starts[line], scored.ends[line] - 1)
    next_token[is_end] = scored.ends
    positions = next_token[~is_end]
    offsets = (words.ends[~is_end] - np.append(0, token_ends)[positions]).clip(0)
    boundary = np.zeros(len(words))
    boundary[~is_end] = _boundary_bits(model, tokenizer, scored, positions, offsets)

    with np.errstate(invalid="ignore"):  # after an impossible boundary, the next word is too
        bits = _bits_of_tokens(scored, next_token) + np.diff(boundary, prepend=0)
    bits = np.nan_to_num(bits, nan=np.inf, posinf=np.inf).clip(0)

    lines: list[list[dict[str, Any]]] = [[] for _ in scored.ends]
    for number, word, value in zip(line.tolist(), words.tolist(), bits.tolist(), strict=True):
        lines[number].append({"word": display_name(word), "bits": value})
    return lines


def _words_of_lines(scored: Scored) -> tuple[Strings, np.ndarray]:
    """The words and line ends that are no part of a prompt, and the number of each one's line."""
    pieces = SPLITTERS["whitespace"](scored.block)
    line = np.searchsorted(scored.byte_ends, pieces.ends)
    prompt_ends = (scored.byte_ends - scored.sizes)[line]
    words = Strings(pieces.data, np.maximum(pieces.starts, prompt_ends), pieces.ends)
    return words[words.ends > prompt_ends], line[words.ends > prompt_ends]


def _bits_of_tokens(scored: Scored, next_token: np.ndarray) -> np.ndarray:
    """For each word, the total bits of the tokens after the last word's, up to its `next_token`."""
    positions = np.arange(len(scored.ids))
    is_scored = positions >= scored.starts[np.searchsorted(scored.ends, positions, "right")]
    word = np.searchsorted(next_token, positions[is_scored], "right")
    return np.bincount(word, (scored.bits + scored.residual_bits)[is_scored], len(next_token))


def _boundary_bits(
    model: LanguageModel,
    tokenizer: Tokenizer,
    scored: Scored,
    positions: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    """For each word that ends so many bytes into the token at a position, the bits of that end.

    They are those of all the tokens that agree with this one so far, and then have a blank.
    """
    bits = np.zeros(len(positions))
    if not _spells_spaces(tokenizer):
        return bits
    spellings = zip(tokenizer.tokens[scored.ids[positions]].tolist(), offsets.tolist(), strict=True)
    before_blank = {
        i: spelling[:offset]
        for i, (spelling, offset) in enumerate(spellings)
        if spelling[offset : offset + 1].isspace()
    }
    tokens_by_start = _tokens_with_a_blank_after(tokenizer)
    distributions = model.distributions(scored.ids, positions[[*before_blank]], scored.is_by_line)
    with np.errstate(divide="ignore"):
        for (i, start), p in zip(before_blank.items(), distributions, strict=True):
            bits[i] = -np.log2(min(1.0, p[tokens_by_start[start]].sum()))
    return bits


def _spells_spaces(tokenizer: Tokenizer) -> bool:
    """If it does not, a word's own tokens already say where it ends."""
    spelled = tokenizer.tokens[tokenizer.analyse(Block.of("a a")).ids].tolist()
    return not tokenizer.drops_spaces or any(token.startswith(b" ") for token in spelled)


@lru_cache(4)
def _tokens_with_a_blank_after(tokenizer: Tokenizer) -> dict[bytes, np.ndarray]:
    """By the bytes that come before the blank."""
    found = defaultdict(list)
    for token, spelling in enumerate(tokenizer.tokens.tolist()):
        for blank in BLANK.finditer(spelling):
            found[spelling[: blank.start()]].append(token)
    return {start: np.array(tokens) for start, tokens in found.items()}
