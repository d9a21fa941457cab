"""Each cache, and the gate's gradient, against the slow obvious version."""

import copy
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lmresearch.models.mixture import contexts, counting, dynamic
from lmresearch.models.mixture.contexts import CONTEXTS, Context, Stream, letters_of
from lmresearch.models.mixture.counting import CountingCaches
from lmresearch.models.mixture.experts import ABSENT, Predictions
from lmresearch.models.mixture.gate import Gate, Training
from lmresearch.models.mixture.hidden import LEAST_CLOSENESS, POWERS, HiddenStateCache
from lmresearch.models.neural import LSTM, Network, NeuralModel
from lmresearch.support.strings import Strings

ALPHABET = "\n abAB.(_"
LETTERS = letters_of(Strings.of([character.encode() for character in ALPHABET]))
texts = st.lists(st.integers(0, 3), min_size=1, max_size=60).map(lambda x: np.array(x, np.int32))


def keys_of(text, function, *arguments, by_line=False):
    inputs = np.array([ALPHABET.index(character) for character in "\n" + text], np.int32)
    return function(Stream(inputs, 0, 0 if by_line else -1, LETTERS), *arguments).tolist()


@given(texts, texts, st.integers(0, 3), st.integers(0, 2), st.booleans())
def test_the_counts_are_those_of_a_search_through_the_text(train, text, length, skipped, by_line):
    def occurrences(tokens, by_line):
        history = [0]
        for token in tokens:
            yield history, history[: max(0, len(history) - skipped)][::-1][:length], token
            history = [0] if by_line and token == 0 else [*history, token]

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(CONTEXTS, "one", [Context(contexts.ngram, (length, skipped), 40, 0.5)])
        found = CountingCaches("one", train, LETTERS, 0, False).score(text, by_line).probabilities
    trained, read = [*occurrences(train[-40:], False)], [*occurrences(text, by_line)]
    for t, (history, context, target) in enumerate(read):
        local = [token for _, own, token in read[t - len(history) + 1 : t] if own == context]
        seen = [token for _, own, token in trained if own == context] + local
        ages = [0.5**age for age, token in enumerate(reversed(local)) if token == target]
        latest = float(seen[-1] == target) if seen else ABSENT
        counts = Counter(seen)[target] / len(seen) if seen else ABSENT
        recent = sum(ages) / (2 - 2 * 0.5 ** len(local)) if local else ABSENT
        assert found[t] == pytest.approx([latest, counts, recent, latest, 1 / 9], abs=1e-6)


def test_threads_change_no_count(monkeypatch):
    train, text = np.random.default_rng(0).integers(9, size=(2, 3000))
    caches = CountingCaches("characters", train, LETTERS, 0, False)
    expected = caches.score(text, True)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setattr(counting, "THREAD_TOKENS", 100)
    assert all(map(np.array_equal, caches.score(text, True), expected, strict=True))


def test_recent_counts_stay_exact_through_a_long_text():
    text = np.random.default_rng(0).integers(9, size=5000)
    caches = CountingCaches("words", text[:5], LETTERS, 0, False)
    stepped = caches.step(text[:-1], 0, None)[0].probabilities[text[-1]]
    assert caches.score(text, False).probabilities[-1] == pytest.approx(stepped, abs=1e-6)


@pytest.mark.parametrize(
    ("context", "one", "same", "other"),
    [
        ((contexts.words, 0), "b aB", "a.Ab", "b a"),
        ((contexts.words, 1), "b.a", "a B  A", "a a"),
        ((contexts.words, 2), "a b a", "b a(B.a", "b b a"),
        ((contexts.punctuation,), "a(b.a", "abb(a_b.bb", "a.b(a"),
        ((contexts.column,), "ab\nab", "b\n.(", "ab\na "),
        ((contexts.above,), "a.b\n a", "(bb\nba", "a.a\n a"),
        ((contexts.indentation,), " ab.\n ", "a\n b.\n\n ", "  b.\n "),
    ],
)
def test_a_context_tells_apart_what_it_says_it_does(context, one, same, other):
    one, same, other = (keys_of(text, *context)[-1] for text in (one, same, other))
    assert one == same != other


@given(st.text(ALPHABET, max_size=30), st.text(ALPHABET, max_size=30))
def test_a_key_sees_neither_later_tokens_nor_other_lines(before, text):
    for function, arguments, *_ in CONTEXTS["characters"] + CONTEXTS["words"]:
        alone = keys_of(text, function, *arguments, by_line=True)
        after = keys_of(f"{before}\n{text}", function, *arguments, by_line=True)
        assert after[len(before) + 1 :] == alone
        whole = keys_of(before + text, function, *arguments)
        assert whole[: len(before) + 1] == keys_of(before, function, *arguments)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return NeuralModel(Network(LSTM(vocab_size=9, eos=0, width=8, init_range=2.0)).eval())


def test_the_hidden_state_cache_is_its_formula(model):
    tokens = np.random.default_rng(0).integers(9, size=300)
    found = HiddenStateCache(model, "lstm", window=20).score(tokens, False).probabilities
    inputs = torch.tensor(np.append(0, tokens[:-1]))[None]
    hidden = model.body(inputs, model.body.initial_state(1))[0][0].detach().double()
    assert (found[0, 1:] == ABSENT).all()
    for t in range(1, len(tokens)):
        cached = slice(max(0, t - 20), t)
        cosines = torch.cosine_similarity(hidden[cached], hidden[t]).numpy()
        weights = np.maximum((1 + cosines) / 2, LEAST_CLOSENESS)[:, None] ** POWERS
        expected = weights[tokens[cached] == tokens[t]].sum(0) / weights.sum(0)
        assert found[t, 1:] == pytest.approx(expected, abs=1e-4)


def test_dynamic_evaluation_learns_a_repeated_text_and_leaves_the_network_alone(model):
    train, tokens = np.random.default_rng(0).integers(9, size=500), np.tile([1, 2, 3], 100)
    weights, static = copy.deepcopy(model.network.state_dict()), model.log2_probabilities(tokens)
    learner = dynamic.DynamicModel(model, dynamic.gradient_scales(model, train), 3e-3, segment=8)
    found = learner.log2_probabilities(tokens)
    assert found[:8] == pytest.approx(static[:8], abs=1e-5)
    assert found[-30:].mean() > static[-30:].mean() + 1
    assert (learner.log2_probabilities(tokens) == found).all()
    torch.testing.assert_close(model.network.state_dict(), weights, rtol=0, atol=0)
    assert all(weight.grad is None for weight in model.network.parameters())


def test_the_gates_gradient_is_autograds():
    random = np.random.default_rng(0)
    p = np.where(random.random((50, 4)) < [0, 0.3, 0.3, 0.3], ABSENT, random.random((50, 4)))
    batch = Predictions(p.astype("f4"), random.integers(64, size=(50, 6), dtype=np.uint8))
    gate = Gate.initial(batch.features.mean(0), np.zeros(4))
    gate = gate.trained(batch, Training(epochs=20, lr=0.01, weight_decay=0, max_steps=20))
    mean, *arrays = (torch.tensor(array, requires_grad=True) for array in gate)
    hidden = ((torch.tensor(batch.features) - mean) / 32 @ arrays[0] + arrays[1]).relu()
    logits = (hidden @ arrays[2] + arrays[3]).masked_fill(torch.tensor(p < 0), -torch.inf)
    mixed = (logits.softmax(1) * torch.tensor(p)).sum(1)
    assert gate.log2_probabilities(batch) == pytest.approx(mixed.log2().tolist(), abs=1e-5)
    expected = torch.autograd.grad(-mixed.log().mean(), arrays)
    for found, wanted in zip(gate.gradients(batch), expected, strict=True):
        assert found == pytest.approx(wanted.numpy(), abs=1e-6)
