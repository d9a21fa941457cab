"""A torch that lacks or rejects our undocumented operators still trains the same model."""

import subprocess
import sys

import pytest
import torch
from helpers import TINY

import lmresearch
from lmresearch.models.neural.fast import recurrence
from lmresearch.models.neural.fast.fallback import with_fallback

BROKEN_TORCH = """
import sys, types, torch, lmresearch
from lmresearch.models.neural.fast import foreach, products, recurrence
class Without:
    def __getattr__(self, name):
        if name.startswith(("_foreach", "lstm", "gru", "rnn", "ops", "cpu")):
            raise AttributeError(name)
        return getattr(torch, name)
foreach.torch = products.torch = recurrence.torch = Without()
products.USE_ONEDNN = True
print(lmresearch.train(sys.argv[1:]).result["test"]["bits"])
"""


def test_a_run_goes_on_without_them(job, tmp_path):
    settings = (
        *job,
        *TINY,
        "model=lstm",
        "model.width=256",
        "trainer.batch_size=32",
        "trainer.max_steps=5",
        "trainer.average_decay=0.5",
        "trainer.clip_norm=0.01",
    )
    command = [sys.executable, "-c", BROKEN_TORCH, *settings, f"output_dir={tmp_path / 'plain'}"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    for name in "onednn_product", "recurrent_layer", "multiply_all", "add_all", "lerp_all":
        assert f"{name} falls back" in done.stderr
    fast = lmresearch.train([*settings, "trainer.precision=fp32"]).result["test"]["bits"]
    assert float(done.stdout) == pytest.approx(fast, rel=1e-3)


@pytest.mark.parametrize("kind", [torch.nn.RNN, torch.nn.GRU, torch.nn.LSTM])
def test_a_recurrent_layer_and_its_fallback_have_the_same_gradients(kind):
    cell, x = kind(5, 7), torch.randn(6, 3, 5)
    state = [*torch.randn(1 + (kind is torch.nn.LSTM), 1, 3, 7)]

    def gradients(layer):
        outputs = layer(x, state, cell.mode.lower(), [2 * weight for weight in cell.parameters()])
        return torch.autograd.grad(sum(y.square().sum() for y in outputs), [*cell.parameters()])

    fast, plain = recurrence.recurrent_layer.__wrapped__, recurrence._through_the_module
    torch.testing.assert_close(gradients(fast), gradients(plain), atol=1e-4, rtol=1e-4)


def test_a_callers_mistake_is_raised_and_leaves_the_fast_way_in_use():
    double = with_fallback(lambda x: x + x)(lambda x: 3 * x)
    with pytest.raises(TypeError):
        double(None)
    assert double(1) == 3
