"""The count of FLOPs, against PyTorch's own counter."""

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from lmresearch.models.neural import LSTM, FeedForward, Network, SampledHead, Transformer


@pytest.mark.parametrize("body", [FeedForward, LSTM, Transformer])
@pytest.mark.parametrize("tied", [True, False])
def test_a_step_has_the_products_that_torch_counts(body, tied):
    with torch.device("meta"):  # where no fused kernel hides its products
        network = Network(body(vocab_size=500, eos=0, width=64, layers=2, tied=tied))
        tokens = torch.zeros(2, 32, dtype=torch.int64)
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            network(tokens)[0].sum().backward()
    expected = counter.get_total_flops() / tokens.numel()
    assert network.training_flops(32, tokens.numel()) == pytest.approx(expected, rel=0.02)


def test_a_sampled_head_counts_the_words_that_it_keeps():
    head = SampledHead(body=FeedForward(vocab_size=3000, eos=0, width=8), samples=100)
    counts, random = 30_000 // np.arange(1, 3001), np.random.default_rng(0)
    head.start_training(counts)
    kept = []
    for _ in range(50):
        head.start_step(random.choice(3000, 400, p=counts / counts.sum()), random)
        kept.append(len(head.words.unique()))
    assert head.mean_words(400) == pytest.approx(np.mean(kept), rel=0.02)
