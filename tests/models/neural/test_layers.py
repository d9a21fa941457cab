import pytest
import torch
from torch.nn import functional as F

from lmresearch.models.neural import (
    DAN,
    GRU,
    LSTM,
    Elman,
    FeedForward,
    Linear,
    Network,
    Transformer,
    head,
)
from lmresearch.models.neural.fast import products, softmax
from lmresearch.models.neural.fast.attention import causal_attention
from lmresearch.models.neural.fast.dropout import dropout
from lmresearch.models.neural.fast.recurrence import CELLS, recurrent_layer

WORDS = {"vocab_size": 50, "eos": 0, "width": 16}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def last_hidden(body, tokens):
    return body.eval()(torch.tensor([tokens]), body.initial_state(1))[0][0, -1]


def test_the_dan_ignores_order_and_earlier_lines():
    dan = DAN(**WORDS, window=8)
    torch.testing.assert_close(last_hidden(dan, [0, 1, 2, 3]), last_hidden(dan, [9, 0, 3, 1, 2]))
    assert not torch.allclose(last_hidden(dan, [0, 1, 2, 3]), last_hidden(dan, [0, 1, 2, 4]))


def test_the_ffnn_sees_the_order_of_its_last_tokens_only():
    ffnn = FeedForward(**WORDS, order=3)
    torch.testing.assert_close(last_hidden(ffnn, [7, 1, 2]), last_hidden(ffnn, [8, 1, 2]))
    assert not torch.allclose(last_hidden(ffnn, [7, 1, 2]), last_hidden(ffnn, [7, 2, 1]))


@pytest.mark.parametrize("kind", [Elman, GRU, LSTM])
def test_recurrent_bodies_match_pytorchs_modules_and_carry_their_state(kind):
    body, tokens = kind(**WORDS, layers=2).eval(), torch.randint(50, (3, 10))
    expected = body.embedding(tokens.T)
    for weights in body.cells:
        cell = CELLS[body.mode](16, 16)
        cell.load_state_dict(weights.state_dict())
        expected = cell(expected)[0]
    first, state = body(tokens[:, :4], body.initial_state(3))
    torch.testing.assert_close(
        torch.cat([first, body(tokens[:, 4:], state)[0]], 1), expected.transpose(0, 1)
    )


@pytest.mark.parametrize(
    "setting", ["dropout", "input_dropout", "embedding_dropout", "weight_dropout"]
)
def test_each_dropout_acts_in_training_only(setting):
    body, tokens = LSTM(**WORDS, **{setting: 0.5}), torch.randint(50, (3, 10))
    for training in True, False:
        a, b = (body.train(training)(tokens, body.initial_state(3))[0] for _ in range(2))
        assert torch.equal(a, b) != training


def test_locked_dropout_keeps_one_mask_through_time():
    body = LSTM(**WORDS, dropout=0.5, locked_dropout=True)
    zeros = body(torch.randint(50, (3, 10)), body.initial_state(3))[0] == 0
    assert zeros.any() and (zeros == zeros[:, :1]).all()


def test_dropout_drops_its_share_and_keeps_the_mean():
    kept = dropout(torch.ones(1000, 999), 0.3)
    assert (kept == 0).float().mean(0).mean() == pytest.approx(0.3, abs=0.003)
    assert kept.flatten()[3::4].mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("shape", [(100, 240), (240, 100)])
def test_linear_matches_pytorchs(shape, monkeypatch):
    monkeypatch.setattr(products, "USE_ONEDNN", torch.backends.mkldnn.is_available())
    layer, x = Linear(*shape), torch.randn(5, 7, shape[0], requires_grad=True)
    ours, theirs = (
        torch.autograd.grad(y.square().sum(), [x, layer.weight, layer.bias])
        for y in (layer(x), F.linear(x, layer.weight, layer.bias))
    )
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("rows", [9, 1000])
def test_the_one_pass_loss_matches_cross_entropy(monkeypatch, rows, mixed):
    monkeypatch.setattr(softmax, "chunk_rows", lambda weight: rows)
    monkeypatch.setattr(softmax, "TILE_WORDS", 4 * rows)
    layer = Network(LSTM(**WORDS)).head
    hidden, targets = torch.randn(40, 16, requires_grad=True), torch.randint(-1, 8, (40,))
    with torch.autocast("cpu", enabled=mixed):
        loss = layer.loss(hidden, targets)
    plain = F.cross_entropy(
        F.linear(hidden, layer.weight, layer.bias), targets, ignore_index=-1, reduction="sum"
    )
    ours, theirs = (
        [x, *torch.autograd.grad(x / 7, [hidden, layer.weight, layer.bias])] for x in (loss, plain)
    )
    with torch.no_grad():
        scores = head.log_probabilities(layer, hidden[targets >= 0], targets[targets >= 0])
    torch.testing.assert_close(-scores.sum(), plain)
    tolerance = 2e-2 if mixed else 1e-5
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("shift", [-200, -70, 0, 70, 200])
def test_scores_do_not_move_with_a_shift_of_all_logits(shift):
    hidden, weight, targets = torch.randn(9, 4), torch.randn(3000, 4), torch.randint(3000, (9,))
    scores = softmax.linear_log_probabilities(hidden, weight, torch.zeros(3000) + shift, targets)
    expected = -F.cross_entropy(hidden @ weight.T, targets, reduction="none")
    torch.testing.assert_close(scores, expected, atol=1e-4, rtol=0)


def test_tying_shares_the_embeddings():
    assert Network(LSTM(**WORDS, tied=False)).size - Network(LSTM(**WORDS)).size == 50 * 16


def test_the_elman_layer_has_pytorchs_gradients():
    cell, x, start = torch.nn.RNN(5, 7), torch.randn(6, 3, 5), torch.randn(1, 3, 7)
    inputs = [x.requires_grad_(), start.requires_grad_(), *cell.parameters()]
    ours, theirs = recurrent_layer(x, [start], "rnn_tanh", inputs[2:]), cell(x, start)
    weights = [torch.randn_like(output) for output in theirs]
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, weights) for y in (ours, theirs)))


@pytest.mark.parametrize("time", [1, 3, 8])
@pytest.mark.parametrize("mixed", [False, True])
def test_attention_reads_the_keys_up_to_each_query(time, mixed):
    q, k, v = torch.randn(3, 2, 2, 8, 4)
    rows = [
        (q[:, :, [t]] @ k[:, :, : t + 1].mT / 2).softmax(3) @ v[:, :, : t + 1] for t in range(8)
    ]
    with torch.autocast("cpu", torch.bfloat16, mixed):
        found = causal_attention(q[:, :, -time:], k, v).float()
    torch.testing.assert_close(
        found, torch.cat(rows[-time:], 2), atol=0.03 if mixed else 1e-5, rtol=0
    )


@pytest.mark.parametrize(("stride", "windows"), [(None, (4, 4)), (3, (3, 5)), (8, (8, 0))])
def test_a_transformers_windows_fill_its_context(stride, windows):
    assert Transformer(**WORDS, context=8, stride=stride).windows == windows
