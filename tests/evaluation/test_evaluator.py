import random
from itertools import product

import numpy as np
import pytest
from helpers import AWKWARD, fitted, held_out, prose

import lmresearch
from lmresearch.evaluation.metrics import Score, measure
from lmresearch.evaluation.residual import Seen, StringCode
from lmresearch.support.strings import Strings
from lmresearch.tokenizers import BPE, Dropped, Word


def token_metrics(bits):
    return measure(Score(np.zeros(len(bits)), bits, 0.0, 1, 0.0, "", None))


@pytest.mark.parametrize(
    ("bits", "total", "perplexity"),
    [
        ([0, 0], 0, 1),
        ([np.log2(50)] * 3, 3 * np.log2(50), 50),
        ([5, 4, 3, 3, 4], 19, 13.93),
        ([7, 7, 5], 19, 80.63),
        ([5, 1, 1, 1], 8, 4),
        ([2000], 2000, float("inf")),
    ],
)
def test_perplexity_examples(bits, total, perplexity):
    metrics = token_metrics(np.array(bits, np.float32))
    assert (metrics["bits"], metrics["perplexity"]) == pytest.approx((total, perplexity), abs=0.005)


def test_bits_are_summed_in_float64():
    assert token_metrics(np.array([2**24, 1], np.float32))["bits"] == 2**24 + 1


def dropped(strings, context=0):
    return Dropped(np.arange(len(strings)), Strings.of(strings), context)


def test_the_string_code_is_witten_bell_over_a_speller():
    code = StringCode(Seen.of(dropped([b"a"] * 6 + [b"ab"] * 2)))
    asked = [b"a", b"ab", b"zzz"]
    spelled = 2 ** -code.bits(dropped(asked, context=1))
    assert 2 ** -code.bits(dropped(asked)) == pytest.approx(
        (np.array([6, 2, 0]) + 2 * spelled) / 10
    )


@pytest.mark.parametrize("context", [0, 1])
def test_the_string_code_obeys_krafts_inequality(context):
    code = StringCode(Seen.of(dropped([b"a", b"a", b"ab", b""])))
    every = [bytes(s) for n in range(3) for s in product(set(range(256)) - {10}, repeat=n)]
    assert 0.7 < (2 ** -code.bits(dropped(every, context))).sum() <= 1


def test_what_is_dropped_costs_bits():
    train = prose(300)
    word, bpe = fitted(Word(), train), fitted(BPE(), train)
    usual, spaced, strange = (
        held_out(word, train, line).residual_bits.sum()
        for line in ("The cat sees.\n", "The  cat sees .\n", "The qwzxv sees.\n")
    )
    assert usual < 0.1 < 10 < min(spaced, strange) and max(spaced, strange) < 200
    assert held_out(bpe, train, AWKWARD).residual_bits.sum() == 0


@pytest.mark.parametrize(
    "tokenizer",
    ["char", "bpe", "word", "word tokenizer.vocab_size=3", "word tokenizer.lowercase=true"],
)
def test_no_tokenizer_beats_the_entropy_of_random_text(train, tmp_path, tokenizer):
    (tmp_path / "random.txt").write_text("".join(random.Random(0).choices("abcAB. \n", k=200_000)))
    run = train(
        f"data.path={tmp_path / 'random.txt'}",
        "data.tidy=false",
        *f"tokenizer={tokenizer}".split(),
        "model.order=2",
    )
    assert 3 <= run.result["test"]["bits_per_byte"] < 4


def test_a_tiny_vocabulary_loses_despite_its_perplexity(tmp_path):
    tiny, large = (
        lmresearch.train([f"tokenizer.vocab_size={size}", f"output_dir={tmp_path}"]).result["test"]
        for size in (3, 5000)
    )
    assert tiny["perplexity"] < 3 < large["perplexity"]
    assert tiny["bits_per_byte"] > large["bits_per_byte"] and tiny["residual_share"] > 0.8


def test_ptb_pays_almost_nothing_for_its_own_unk_and_spacing(corpus, tmp_path):
    corpus("ptb")
    result = lmresearch.train(["data=ptb", "model.order=1", f"output_dir={tmp_path}"]).result
    assert (result["vocab_size"], result["train_tokens"]) == (10_000, 929_589)
    assert result["test"]["residual_bits"] / result["test"]["bytes"] < 1e-5


@pytest.mark.parametrize("order", range(1, 6))
def test_the_start_marker_is_never_scored(train, tmp_path, order):
    (tmp_path / "line.txt").write_text("a b")
    assert train(f"model.order={order}").evaluate(tmp_path / "line.txt")["tokens"] == 3


def test_zero_probabilities_are_counted_and_leave_valid_json(train):
    test = train("smoothing=mle").result["test"]
    assert test["zero_probability_tokens"] > 0 and test["perplexity"] is test["bits"] is None


def test_blocks_add_up_to_the_whole(train):
    run = train()
    score = run.score_text(run.corpus_text("test"))
    assert score.block_bits.sum() / score.bytes == pytest.approx(
        run.result["test"]["bits_per_byte"]
    )


def test_the_metrics_of_a_text_and_of_its_start_by_hand():
    train = "ab cd\n" * 9
    text = held_out(fitted(Word(), train), train, "ab cd\nab xyzzy  cd\n")
    whole, start = (measure(text.scored_with(np.full(n, 2.0))) for n in (7, 3))
    residual = text.residual_bits.sum()
    assert (whole["bits"], whole["bytes"], whole["unknown_rate"]) == (14, 19, 1 / 7)
    assert whole["bits_per_byte"] == pytest.approx((14 + residual) / 19)
    assert whole["residual_share"] == pytest.approx(residual / (14 + residual))
    assert (start["bits"], start["bytes"]) == (6, 6) and start["residual_bits"] < 1 < residual


def test_blocks_are_equal_shares_of_the_bytes():
    text = "a" * 99 + "\n" + "a\n" * 50
    blocks = held_out(fitted(Word(), text), text, text).blocks
    assert (blocks.tokens[:50].sum(), blocks.tokens[50:].sum()) == (2, 100)
