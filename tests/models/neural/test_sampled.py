import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from lmresearch.models.neural import LSTM, Head, SampledHead
from lmresearch.models.neural.sampled import capped_shares
from lmresearch.models.neural.spans import PADDING

WORDS, SAMPLES = 300, 20
COUNTS = np.floor(3000 / np.arange(1, WORDS + 1) ** 1.5)  # the last words never occur


def head_of(kind=SampledHead, words=WORDS, **settings):
    torch.manual_seed(0)
    body = LSTM(vocab_size=words, eos=0, width=8, **settings)
    head = kind(body=body, samples=SAMPLES)
    head.start_training(COUNTS[:words])
    return head


def chance_of_being_kept(targets):
    drawn = capped_shares((COUNTS + 1) ** 0.75, SAMPLES)
    return 1 - (1 - drawn) * (1 - COUNTS / COUNTS.sum()) ** targets


@given(st.lists(st.floats(1, 1e6), min_size=2, max_size=30), st.data())
def test_shares_are_capped_in_proportion_and_add_up(weights, data):
    weights, total = np.array(weights), data.draw(st.integers(1, len(weights) - 1))
    shares = capped_shares(weights, total)
    assert shares.sum() == pytest.approx(total) and shares.max() <= 1
    assert shares == pytest.approx(np.minimum(1, weights * (shares / weights).max()))


def test_each_word_is_kept_as_often_as_its_correction_says():
    head, random, kept, steps = head_of(), np.random.default_rng(0), np.zeros(WORDS), 3000
    for _ in range(steps):
        head.start_step(random.choice(WORDS, 50, p=COUNTS / COUNTS.sum()), random)
        kept[head.words] += 1
    expected = chance_of_being_kept(50)
    assert kept.min() > 0
    assert (abs(kept / steps - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / steps)).all()


@pytest.mark.parametrize("settings", [{}, {"tied": False}, {"embedding_size": 4}])
@pytest.mark.parametrize("sparse", [False, True])
def test_the_loss_and_gradients_are_those_of_the_definition(settings, sparse):
    head, targets = head_of(**settings), torch.tensor([3, WORDS - 1, PADDING, 3, 0, 170])
    head.sparse_gradient, hidden = sparse, torch.randn(6, 8, requires_grad=True)
    head.start_step(targets[targets >= 0].numpy(), np.random.default_rng(1))
    assert len(head.words) % 64 == 0

    logits = head.logits(hidden) - torch.from_numpy(chance_of_being_kept(5)).log().float()
    left_out = ~torch.isin(torch.arange(WORDS), head.words)
    expected = F.cross_entropy(logits.masked_fill(left_out, -torch.inf), targets, reduction="sum")
    loss, inputs = head.loss(hidden, targets), [hidden, *head.parameters()]
    torch.testing.assert_close(loss, expected)
    ours, theirs = (torch.autograd.grad(total, inputs) for total in (loss, expected))
    torch.testing.assert_close([grad.to_dense() for grad in ours], theirs)


class Scaled(SampledHead):
    def logits(self, hidden):
        return 2 * super().logits(hidden)


@pytest.mark.parametrize("head", [head_of(words=2 * SAMPLES), head_of(Scaled)])
def test_a_small_vocabulary_or_other_logits_train_exactly(head):
    hidden, targets = torch.randn(3, 8), torch.tensor([1, 2, 3])
    head.start_step(targets.numpy(), np.random.default_rng(0))
    assert head.is_exact and head.loss(hidden, targets) == Head.loss(head, hidden, targets)
