from functools import cache
from itertools import product

import numpy as np
import pytest
from helpers import encoded, fitted, options, prose
from hypothesis import given
from hypothesis import strategies as st
from slow_ngram import slow_model

import lmresearch
from lmresearch.config.compose import compose
from lmresearch.models import ngram
from lmresearch.models.ngram import Level, NGram, Smoother, counts, model, smoothing, trie
from lmresearch.support import machine
from lmresearch.tokenizers import Char, Word

SIZE = 4
streams = st.lists(st.integers(0, SIZE - 1), max_size=60).map(lambda tokens: [*tokens, 0])
every_smoother = pytest.mark.parametrize("name", options("smoothing"))


@cache
def smoother(name):
    return compose([f"smoothing={name}"])["smoothing"].build(Smoother)


def on_words(smoother, text, order, valid=None):
    tokenizer = fitted(Word("whitespace", 1), text)
    tokens = encoded(tokenizer, text), encoded(tokenizer, valid or text)
    fit = NGram(order).estimate(smoother, *tokens, tokenizer.vocab_size, 0)
    return fit, lambda line: 2 ** fit.log2_probabilities(encoded(tokenizer, line))


@every_smoother
@given(train=streams, asked=streams, order=st.integers(1, 5), across=st.booleans())
def test_matches_the_slow_version(name, train, asked, order, across):
    fit = NGram(order, across).estimate(smoother(name), np.array(train), np.array(asked), SIZE, 0)
    slow = slow_model(name, fit.notes["smoothing"], train, order, SIZE, across)
    asked = asked + train
    expected = [slow(word, asked[:t]) for t, word in enumerate(asked)]
    assert 2 ** fit.log2_probabilities(np.array(asked)) == pytest.approx(expected, rel=1e-5)


@every_smoother
@given(train=streams, across=st.booleans(), cut=st.sampled_from([1, 2, [1, 1, 3]]))
def test_sums_to_one_after_every_history(name, train, across, cut):
    fit = NGram(3, across, cut).estimate(smoother(name), np.array(train), np.array(train), SIZE, 0)
    distributions, _ = fit.step(np.array([*product(range(SIZE), repeat=2)]))
    assert distributions.sum(1) == pytest.approx(1, abs=1e-6)
    assert name == "mle" or distributions.min() > 0


@every_smoother
def test_chunks_and_blocks_change_nothing(name, monkeypatch):
    tokens = encoded(tokenizer := fitted(Word(), prose(300)), prose(300))

    def scores():
        fit = NGram(4, min_counts=[1, 1, 2]).estimate(
            smoother(name), tokens, tokens[::-1], tokenizer.vocab_size, 0
        )
        return fit.log2_probabilities(np.append(tokens, tokens[::-1]))

    expected = scores()
    monkeypatch.setattr(trie, "CHUNK_BITS", 4)
    monkeypatch.setattr(model, "BLOCK_TOKENS", 101)
    assert scores() == pytest.approx(expected)


def test_maximum_likelihood_example():
    _, p = on_words(ngram.MLE(), "the cat\nthe cat\nthe dog\nthe snake\n", 2)
    assert p("the cat")[1] == 2 / 4


def test_add_one_example():
    assert on_words(ngram.AddK(1), "a b\n", 2)[1]("a b")[1] == pytest.approx(0.4)


def test_discounting_example():
    level = Level(
        2, True, 9, np.array([3, 2, 1, 1]), np.zeros(4, int), np.array([4]), np.array([False])
    )
    kept, reserved = ngram.AbsoluteDiscounting(0.5).estimate(level)
    assert kept * 7 == pytest.approx([2.5, 1.5, 0.5, 0.5]) and reserved == pytest.approx([2 / 7])


def test_interpolation_example():
    _, p = on_words(ngram.Interpolation([0, 0.2, 0.3, 0.5]), "a b c\na b d\nx b c\n", 3)
    assert p("a b c")[2] == pytest.approx(0.5 * 1 / 2 + 0.3 * 2 / 3 + 0.2 * 2 / 12)


def test_closed_forms_of_the_discounts():
    n = np.array([0, 1000, 300, 150, 90, 60, 40.0])
    assert smoothing._chen_goodman(n) == pytest.approx((0.625, 1.0625, 1.5))
    assert smoothing._good_turing(n, 5)[0] == pytest.approx((0.6 - 0.24) / (1 - 0.24))


@pytest.mark.parametrize(
    ("kind", "key"),
    [(ngram.AddK, "k"), (ngram.JelinekMercer, "weight"), (ngram.Interpolation, "weights")],
)
def test_a_fitted_setting_beats_its_neighbours_on_validation_text(kind, key):
    def bits(*setting):
        fit, p = on_words(kind(*setting), prose(300), 3, prose(300, seed=1))
        return -np.log2(p(prose(300, seed=1))).sum(), fit.notes

    best, notes = bits()
    assert notes["fitted_on_valid"]
    for power in 0.7, 1.4:
        other = np.array(notes["smoothing"][key]) ** power
        assert bits((other / other.sum() if other.ndim else other).tolist())[0] > best


@every_smoother
def test_an_unknown_word_is_possible_except_under_mle(name):
    assert (on_words(smoother(name), "a b\n", 3)[1]("a z\n").min() > 0) == (name != "mle")


@pytest.mark.parametrize("order", [5, 12, 30])
def test_a_degenerate_corpus_gets_valid_discounts(order):
    tokens = encoded(fitted(Char(), "ab"), "abab" * 50 + "\n")
    fit = NGram(order).estimate(ngram.ModifiedKneserNey(), tokens, tokens, 4, 0)
    assert np.array(fit.notes["smoothing"]["discounts"]).min() > 0
    assert np.isfinite(fit.log2_probabilities(tokens[::-1])).all()


def test_cut_offs_store_less_and_the_result_says_so(train):
    whole, cut = (
        train("model.order=3").result,
        train("model.order=3", "model.min_counts=[1,1,30]").result,
    )
    assert cut["ngrams"][:2] == whole["ngrams"][:2] and cut["ngrams"][2] < whole["ngrams"][2]
    assert cut["parameters"] == sum(cut["ngrams"])
    assert cut["test"]["matched_orders"][2] < whole["test"]["matched_orders"][2]
    assert sum(cut["test"]["matched_orders"]) == pytest.approx(1)


def test_a_corpus_too_big_for_memory_is_refused(monkeypatch):
    for module in counts, machine:
        monkeypatch.setattr(module, "memory_bytes", lambda: 1e7)
    repetitive, varied = np.arange(10**5) % 50, np.random.default_rng(0).integers(50, size=10**5)
    assert len(counts.count_ngrams(repetitive, 10, 50, 0, True).levels) == 10
    with pytest.raises(lmresearch.UserError, match=r"needs about .* GB"):
        counts.count_ngrams(varied, 10, 50, 0, True)


@pytest.mark.parametrize(
    ("data", "order", "valid", "test", "tokens"),
    [
        ("ptb", 2, 199.018, 185.705, 82_430),
        ("ptb", 3, 157.765, 148.281, 82_430),
        ("ptb", 4, 149.896, 142.716, 82_430),
        ("ptb", 5, 148.007, 141.186, 82_430),
        ("wikitext2", 5, 234.862, 220.139, 245_569),
        ("large", 5, 630.005, 643.062, 164_094),
    ],
)
def test_kenlm_values(corpus, tmp_path, data, order, valid, test, tokens):
    folder, source = corpus(data), [f"data={data}"]
    if data == "large":
        source = [
            "data=text",
            f"data.path={folder}",
            "tokenizer.split=whitespace",
            "tokenizer.min_count=1",
        ]
    result = lmresearch.train([*source, f"model.order={order}", f"output_dir={tmp_path}"]).result
    scores = result["valid"]["perplexity"], result["test"]["perplexity"]
    assert scores == pytest.approx((valid, test), abs=0.005) and result["test"]["tokens"] == tokens


def test_the_automatic_discount_is_neys_estimate():
    tokens = np.array([1, 2, 3, 4, 4, 5, 5, 0, 0, 0], np.int32)  # three singletons, two doubles
    model = NGram(1).estimate(ngram.AbsoluteDiscounting(), tokens, tokens, 6, 0)
    assert model.notes["smoothing"]["discount"] == pytest.approx([3 / 7])
