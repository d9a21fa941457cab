from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from helpers import AWKWARD, fitted, prose
from hypothesis import given, settings
from hypothesis import strategies as st

from lmresearch.tokenizers import BPE, bpe
from lmresearch.tokenizers.merges import Merges, learn_merges


def merged(piece, pair, symbol):
    out = []
    for item in piece:
        if out and (out[-1], item) == pair:
            out[-1] = symbol
        else:
            out.append(item)
    return out


def slow_bpe(pieces, counts, symbol):
    merges = []
    while True:
        pairs = Counter()
        for piece, count in zip(pieces, counts, strict=True):
            for pair in pairwise(piece):
                pairs[pair] += count
        best = min(pairs, key=lambda pair: (-pairs[pair], pair), default=None)
        if pairs[best] < 2:
            return merges, pieces
        pieces = [merged(piece, best, symbol + len(merges)) for piece in pieces]
        merges.append(list(best))


def assert_matches_slow_bpe(pieces, counts, first_id):
    symbols, lengths = np.concatenate(pieces).astype(np.int32), np.array([*map(len, pieces)])
    pairs = learn_merges(symbols, lengths, np.array(counts), first_id, 1000)
    merges, encoded = slow_bpe(pieces, counts, first_id)
    assert pairs.tolist() == merges
    ids, starts, ends = Merges(pairs, first_id).apply(symbols, lengths)
    assert [ids[start:end].tolist() for start, end in zip(starts, ends, strict=True)] == encoded


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 2), min_size=1, max_size=40), st.integers(1, 3)),
        min_size=1,
    )
)
def test_learning_and_applying_match_the_slow_version(weighted):
    assert_matches_slow_bpe(*map(list, zip(*weighted, strict=True)), first_id=3)


def test_worked_training_example():
    pieces = [list(word + b" ") for word in b"RATION ORATION AT SAMPLE POTION".split()]
    assert_matches_slow_bpe(pieces, [1] * 5, first_id=256)


def test_worked_encoding_example():
    tokenizer, (a, i, n, o, r, t, space) = BPE(across_spaces=True), b"AINORT "
    merges = [[i, o], [t, 256], [n, space], [257, 258], [a, 259], [r, 260]]
    tokenizer.restore({"characters": np.zeros(0, int), "merges": np.array(merges)})
    for word, expected in ("ORATION ", ["O", "RATION "]), ("POTION ", ["P", "O", "TION "]):
        assert [tokenizer.decode([token]) for token in tokenizer.encode(word)] == expected


@pytest.mark.parametrize("alphabet", ["byte", "char"])
@given(text=st.text())
def test_round_trip(alphabet, text):
    tokenizer = fitted(BPE(400, alphabet), AWKWARD * 2)
    assert tokenizer.decode(tokenizer.encode(text + AWKWARD)) == text + AWKWARD


def test_a_character_alphabet_never_splits_a_known_character():
    tokenizer = fitted(BPE(270, "char"), "мир мор 你好\n" * 3)
    assert all("\ufffd" not in tokenizer.decode([i]) for i in tokenizer.encode("рим 好你 мир"))


def test_merges_cross_spaces_only_if_asked():
    text = "White House\n" * 5
    sizes = [len(fitted(BPE(across_spaces=x), text).encode("White House")) for x in (False, True)]
    assert sizes == [2, 1]


def test_learning_from_a_sample_still_round_trips(monkeypatch):
    monkeypatch.setattr(bpe, "MAX_LEARNING_BYTES", 500)
    for text in prose(100), "字é" * 300:
        tokenizer = fitted(BPE(300, "char", across_spaces=True), text)
        assert tokenizer.vocab_size > 260 and tokenizer.decode(tokenizer.encode(text)) == text


def test_a_merge_of_a_later_token_is_refused():
    with pytest.raises(ValueError, match="not yet made"):
        BPE().restore({"characters": np.zeros(0, int), "merges": np.array([[97, 256]])})
