"""Mamba-2 and Gated DeltaNet, against the plain recurrence and against transformers' layers."""

import pytest
import torch
from helpers import TINY, interrupted_at
from torch.nn import functional as F

import lmresearch
from lmresearch import UserError
from lmresearch.models.neural import Attention, GatedDeltaNet, Mamba2
from lmresearch.models.neural.fast.convolution import depthwise_convolution
from lmresearch.models.neural.linear_attention import linear_attention, linear_attention_in_chunks


def plain_recurrence(q, k, v, beta, log_decay, s, delta_rule):
    outputs = []
    for t in range(v.shape[1]):
        key, query, value = k[:, t, :, :, None], q[:, t, :, None], v[:, t, :, None]
        s = log_decay[:, t, :, None, None].exp() * s
        s = s + beta[:, t, :, None, None] * key * (value - key.mT @ s if delta_rule else value)
        outputs.append((query @ s)[:, :, 0])
    return torch.stack(outputs, 1), s


def assert_same_values_and_gradients(fast, plain, inputs, tolerance=2e-4):
    found, expected = fast(*inputs), plain(*(x.double() for x in inputs))
    weights = [torch.randn_like(x) for x in found]
    for results in zip(
        (*found, *torch.autograd.grad(found, inputs, weights)),
        (*expected, *torch.autograd.grad(expected, inputs, [w.double() for w in weights])),
        strict=True,
    ):
        scale = max(1, results[1].abs().max().item())
        assert (results[0] - results[1]).abs().max() < tolerance * scale


@pytest.mark.parametrize("route", [linear_attention, linear_attention_in_chunks])
@pytest.mark.parametrize("delta_rule", [False, True])
@pytest.mark.parametrize(("time", "rate"), [(1, 1), (7, 0), (64, 0.1), (150, 0.02), (150, 200)])
def test_both_routes_give_the_plain_recurrence(route, delta_rule, time, rate):
    torch.manual_seed(time)
    q, k = F.normalize(torch.randn(2, 2, time, 3 if delta_rule else 1, 5), dim=-1)
    beta, log_decay = torch.rand(2, time, 3), -rate * torch.rand(2, time, 3) ** 4
    inputs = q, k, torch.randn(2, time, 3, 37), beta, log_decay, torch.randn(2, 3, 5, 37)
    assert_same_values_and_gradients(
        lambda *x: route(*x, delta_rule),
        lambda *x: plain_recurrence(*x, delta_rule),
        [x.clone().requires_grad_() for x in inputs],
    )


@pytest.mark.parametrize("time", [4, 9])
def test_the_convolution_is_pytorchs(time):
    assert_same_values_and_gradients(
        lambda x, weight: [depthwise_convolution(x, weight)],
        lambda x, weight: [F.conv1d(x.mT, weight, groups=5).mT],
        [torch.randn(2, time, 5, requires_grad=True), torch.randn(5, 1, 4, requires_grad=True)],
    )


@pytest.mark.parametrize("mixer", [Mamba2, GatedDeltaNet])
def test_steps_with_a_state_of_fixed_size_give_the_whole_pass(mixer):
    layer, x = mixer(16, 2, 4, 2), torch.randn(3, 40, 16)
    state, outputs, sizes = (), [], set()
    for piece in x.split([1, 1, 2, 30, 1, 5], dim=1):
        y, state = layer(piece, state)
        outputs.append(y)
        sizes.add(tuple(part.untyped_storage().nbytes() for part in state))
    assert torch.allclose(torch.cat(outputs, 1), layer(x, ())[0], atol=1e-5)
    assert len(sizes) == 1


@pytest.mark.parametrize("mixer", [Mamba2, GatedDeltaNet])
def test_mixed_precision_stays_close(mixer):
    layer, x = mixer(16, 2, 4, 1), torch.randn(3, 20, 16)
    with torch.autocast("cpu", torch.bfloat16):
        y = layer(x, layer(x, ())[1])[0]
    y.sum().backward()
    assert (y - layer(x, layer(x, ())[1])[0]).abs().mean() < 0.02
    assert all(p.grad.isfinite().all() for p in layer.parameters())


@torch.no_grad()
def test_mamba2_is_the_layer_in_transformers():
    theirs = pytest.importorskip("transformers.models.mamba2.modeling_mamba2")
    shape = {"hidden_size": 16, "num_heads": 4, "head_dim": 8, "state_size": 6, "n_groups": 1}
    peer = theirs.Mamba2Mixer(theirs.Mamba2Config(**shape, use_conv_bias=False, chunk_size=8), 0)
    ours, x = Mamba2(16, 4, 6, 2), torch.randn(2, 30, 16)

    def as_x_b_c(rows):
        c, b, values = rows.split(ours.sizes)
        return torch.cat([values, b, c])

    ours.skip.normal_()
    rows = ours.gate.weight, as_x_b_c(ours.qkv.linear.weight), ours.decay.linear.weight
    weights = {
        "in_proj.weight": torch.cat(rows),
        "conv1d.weight": as_x_b_c(ours.qkv.taps),
        "dt_bias": ours.decay.bias,
        "A_log": ours.decay.log_rate,
        "D": ours.skip,
        "norm.weight": ours.norm.weight,
        "out_proj.weight": ours.out.weight,
    }
    peer.load_state_dict(weights)
    assert torch.allclose(ours(x, ())[0], peer.eval()(x), atol=1e-4)


@torch.no_grad()
def test_gated_deltanet_is_the_layer_in_transformers():
    theirs = pytest.importorskip("transformers.models.qwen3_next.modeling_qwen3_next")
    heads = {"linear_num_key_heads": 1, "linear_num_value_heads": 1, "rms_norm_eps": 1e-12}
    sizes = {"hidden_size": 16, "linear_key_head_dim": 6, "linear_value_head_dim": 16}
    peer = theirs.Qwen3NextGatedDeltaNet(theirs.Qwen3NextConfig(**heads, **sizes), 0)
    ours, x = GatedDeltaNet(16, 1, 6, 1), 5 * torch.randn(2, 70, 16)
    ours.norm.eps = 1e-12  # the scale of q then makes no difference at all
    weights = {
        "in_proj_qkvz.weight": torch.cat([ours.qkv.linear.weight, ours.gate.weight]),
        "in_proj_ba.weight": torch.cat([ours.beta.weight, ours.decay.linear.weight]),
        "conv1d.weight": ours.qkv.taps,
        "dt_bias": ours.decay.bias,
        "A_log": ours.decay.log_rate,
        "norm.weight": ours.norm.weight,
        "out_proj.weight": ours.out.weight,
    }
    peer.load_state_dict(weights)
    assert torch.allclose(ours(x, ())[0], peer(x), atol=1e-2)


def test_the_layers_take_the_mixers_in_turn(train):
    job = "model=hybrid", *TINY, "trainer.max_steps=1", "model.mixers=[mamba2,deltanet,attention]"
    body = train(*job, "model.layers=4").model.body
    kinds = [type(block.mixer) for block in body.blocks]
    assert kinds == [Mamba2, GatedDeltaNet, Attention, Mamba2]
    assert not body.carries_state
    with pytest.raises(UserError, match="must be at least 3"):
        train(*job, "model.layers=2")
    with pytest.raises(UserError, match="a list of attention, mamba2, deltanet"):
        train("model=hybrid", "model.mixers=[mamba]")


@pytest.mark.parametrize("name", ["mamba2", "deltanet"])
def test_an_interrupted_run_ends_with_the_same_weights(job, tmp_path, name):
    job = [*job, f"model={name}", *TINY, "trainer.max_steps=9", "trainer.checkpoint_every_steps=2"]
    job += ["trainer.carry_steps=3"]  # so that the checkpoint holds a state
    whole = lmresearch.train([*job, f"output_dir={tmp_path / 'whole'}"]).model.network.weights()
    with interrupted_at(5):
        lmresearch.train(job)
    resumed = lmresearch.train(job).model.network.weights()
    assert all(torch.equal(whole[key], resumed[key]) for key in whole)
