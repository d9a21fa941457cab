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
from lmresearch.tokenizers.word import SPLITTERS

BLANK = re.compile(rb"\s")


def word_surprisals(
    model: LanguageModel, tokenizer: Tokenizer, scored: Scored
) -> list[list[dict[str, Any]]]:
    """For each line, `word` and `bits` for whatever stands between blanks, then for its end."""
    block, ids = scored.block, scored.ids
    own_starts = scored.byte_ends - scored.sizes  # of each line, after its prompt
    rows = SPLITTERS["whitespace"](block)  # a newline is a piece too
    line = np.searchsorted(scored.byte_ends, rows.ends)
    is_own = rows.ends > own_starts[line]
    rows, line = rows[is_own], line[is_own]
    is_word = rows.ends < scored.byte_ends[line]

    # A row has the tokens up to the first that reaches past it.
    token_ends = tokenizer.token_ends(block, ids)
    following = np.searchsorted(token_ends, rows.ends, "right")
    following = following.clip(scored.starts[line], scored.ends[line] - 1)
    following[~is_word] = scored.ends
    tokens = np.arange(len(ids))
    tokens = tokens[tokens >= scored.starts[np.searchsorted(scored.ends, tokens, "right")]]
    row_of_token = np.searchsorted(following, tokens, "right")
    bits = np.bincount(row_of_token, (scored.bits + scored.residual_bits)[tokens], len(rows))

    positions, ending = following[is_word], np.zeros(len(rows))
    offsets = (rows.ends[is_word] - np.append(0, token_ends)[positions]).clip(0)
    ending[is_word] = _boundary_bits(model, tokenizer, scored, positions, offsets)
    with np.errstate(invalid="ignore"):  # after an impossible boundary, the next word is too
        bits = np.nan_to_num(bits + np.diff(ending, prepend=0), nan=np.inf, posinf=np.inf).clip(0)

    words = Strings(block.data, np.maximum(rows.starts, own_starts[line]), rows.ends).tolist()
    lines: list[list[dict[str, Any]]] = [[] for _ in scored.ends]
    for number, word, value in zip(line.tolist(), words, bits.tolist(), strict=True):
        lines[number].append({"word": "<eos>" if word == b"\n" else word.decode(), "bits": value})
    return lines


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
