"""The code that only a GPU takes, checked without one."""

import pytest
import torch
from fake_cuda import fake_gpu, operators_of_steps
from helpers import NEURAL

from lmresearch.config.compose import compose
from lmresearch.models.neural import Body, Network, Transformer
from lmresearch.models.neural.fast import rotary, softmax
from lmresearch.training.newton_schulz import in_few_batches, orthogonalised
from lmresearch.training.objective import Objective

SMALL = "model.width=16", "model.embedding_dropout=0.1", "model.dropout=0.1"
SMALL += "model.weight_dropout=0.1", "model.locked_dropout=true", "trainer.sequence_length=16"
needs_cuda_build = pytest.mark.skipif(not torch.version.cuda, reason="needs torch built for CUDA")


@needs_cuda_build
@pytest.mark.parametrize("head", ["exact", "sampled"])
@pytest.mark.parametrize("name", NEURAL)
def test_a_step_has_fixed_shapes_and_never_makes_the_host_wait(name, head):
    layers = [] if name == "hybrid" else ["model.layers=1"]
    _, second, third = operators_of_steps(f"model={name}", f"head={head}", *SMALL, *layers)
    assert second == third and any("backward" in operator for operator, _ in second)


@needs_cuda_build
def test_fake_tensors_would_show_a_wait():
    with fake_gpu(), pytest.raises(RuntimeError):
        torch.ones(3, device="cuda").nonzero()
    with fake_gpu(), pytest.raises(RuntimeError):
        torch.ones(3, device="cuda").sum().item()


@needs_cuda_build
@pytest.mark.parametrize(
    ("job", "most"),
    [
        ("model=transformer", 313),
        ("experiment=shakespeare_gpu", 361),
        ("experiment=wikitext103_transformer", 1244),
    ],
)
def test_a_transformers_step_launches_no_more_operators_than_documented(job, most):
    assert len(operators_of_steps(job, steps=2)[1]) <= most


@pytest.mark.parametrize("name", NEURAL)
def test_a_body_compiles_with_no_graph_break_and_gives_the_same(name):
    torch.compiler.reset()
    layers = [] if name == "hybrid" else ["model.layers=1"]
    body = compose([f"model={name}", *SMALL, *layers])["model"].build(Body, vocab_size=30, eos=0)
    compiled = torch.compile(body, fullgraph=True, backend="eager")
    inputs = torch.randint(30, (2, 8)), body.initial_state(2)
    compiled(*inputs)[0].sum().backward()
    assert all(parameter.grad is not None for parameter in body.parameters())
    if name == "hybrid":  # which has every mixer that the compiler is given in another form
        body.eval()
        torch.testing.assert_close(compiled(*inputs)[0], body(*inputs)[0], atol=1e-4, rtol=1e-4)


def test_the_rotation_in_real_numbers_is_the_complex_one():
    qkv, table = torch.randn(2, 5, 3, 2, 4, 2), rotary.rotary_table(5, 4, base=100)
    complex_way = rotary.rotated(qkv.requires_grad_(), table)
    real_way = rotary._Rotation.apply(qkv, table[1, :, :2], table[2, :, :2])
    weights = [torch.randn_like(part) for part in real_way]
    torch.testing.assert_close(real_way, complex_way)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, qkv, weights) for y in (real_way, complex_way))
    )


def test_padding_muons_matrices_changes_nothing():
    stacks = [torch.randn(2, *shape) for shape in [(8, 8), (32, 8), (8, 24), (3, 8)]]
    expected = [orthogonalised(x, 5) for x in stacks]
    torch.testing.assert_close(
        in_few_batches(stacks, 5, torch.float32), expected, atol=2e-3, rtol=0
    )


def test_padding_the_vocabulary_changes_nothing(monkeypatch):
    inputs = [torch.randn(size, requires_grad=True) for size in [(6, 4), (50, 4), (50,)]]
    targets = torch.tensor([0, 49, -100, 7, 7, -100])

    def loss_and_gradients():
        loss = softmax.linear_cross_entropy(*inputs, targets)
        return loss, *torch.autograd.grad(loss, inputs)

    expected = loss_and_gradients()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert len(softmax._aligned(*inputs[1:])[0]) == 64
    torch.testing.assert_close(loss_and_gradients(), expected)


def test_casting_the_weights_at_once_gives_autocasts_gradients():
    network = Network(Transformer(vocab_size=30, eos=0, width=16, layers=2))
    tokens = torch.randint(30, (2, 8))

    def gradients(casts_at_once):
        with torch.autocast("cpu", torch.bfloat16):
            loss = Objective(network, casts_at_once)(tokens, tokens, ())[0]
        return torch.autograd.grad(loss, [*network.parameters()])

    torch.testing.assert_close(gradients(True), gradients(False))
