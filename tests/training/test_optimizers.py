import pytest
import torch

from lmresearch.training.gradients import TouchedRows, clip
from lmresearch.training.newton_schulz import COEFFICIENTS, orthogonalised
from lmresearch.training.updates import AdamWUpdate, MuonUpdate, RowRMSpropUpdate, SGDUpdate

RULES = [
    (SGDUpdate, {"momentum": 0.0}),
    (SGDUpdate, {"momentum": 0.5}),
    (AdamWUpdate, {"betas": (0.9, 0.99)}),
    (RowRMSpropUpdate, {"beta": 0.9}),
]
COMMON = {"lr": 0.1, "weight_decay": 0.2}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def gradients(share_touched):
    return [torch.randn(9, 4) * (torch.rand(9, 1) < share_touched) for _ in range(8)]


def path(make, grads):
    """The weights at the start and after each step."""
    weight = torch.nn.Parameter(torch.linspace(-1, 1, 36).view(9, 4))
    optimizer, weights = make(weight), [weight.detach().clone()]
    for grad in grads:
        weight.grad = grad.clone()
        optimizer.step()
        weights.append(weight.detach().clone())
    return torch.stack(weights)


def by_rows(kind, settings):
    return lambda weight: kind([{"params": [weight]}], [weight], **COMMON | settings)


@pytest.mark.parametrize(("kind", "settings"), RULES[:3])
def test_where_all_rows_are_touched_the_rules_are_pytorchs(kind, settings):
    theirs, grads = torch.optim.SGD if kind is SGDUpdate else torch.optim.AdamW, gradients(1)
    expected = path(lambda weight: theirs([weight], **COMMON, **settings), grads)
    for make in by_rows(kind, settings), lambda w: kind([{"params": [w]}], **COMMON, **settings):
        torch.testing.assert_close(path(make, grads), expected)


@pytest.mark.parametrize(("kind", "settings"), RULES)
def test_only_touched_rows_move_whatever_the_gradients_layout(kind, settings, monkeypatch):
    grads = gradients(0.4)
    weights = path(by_rows(kind, settings), grads)
    assert torch.equal(weights.diff(dim=0).any(2), torch.stack(grads).any(2))

    # Each row twice, those of zeros too, as an embedding's backward pass may give them.
    rows = torch.arange(9).repeat(1, 2)
    halves = [
        torch.sparse_coo_tensor(rows, grad.repeat(2, 1) / 2, check_invariants=True)
        for grad in grads
    ]
    torch.testing.assert_close(path(by_rows(kind, settings), halves), weights)

    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert TouchedRows(grads[0]).indices is None  # as on a GPU
    torch.testing.assert_close(path(by_rows(kind, settings), grads), weights)


def test_skipping_rows_gives_the_rmsprop_that_visits_them_all():
    grads, mean_square = gradients(0.4), 0
    weights = path(by_rows(RowRMSpropUpdate, {"beta": 0.9}), grads)
    expected = weights[0]
    for step, grad in enumerate(grads, 1):
        mean_square = 0.9 * mean_square + 0.1 * grad.square().mean(1, keepdim=True)
        expected = 0.98 * expected - 0.1 * grad / ((mean_square / (1 - 0.9**step)).sqrt() + 1e-8)
        torch.testing.assert_close(weights[step][grad.any(1)], expected[grad.any(1)])


def test_clipping_counts_a_repeated_row_once():
    table, rows = torch.nn.Embedding(5, 4, sparse=True), torch.tensor([1, 1, 1, 3])
    table(rows).sum().backward()
    assert clip([table.weight], 1.0) == pytest.approx(40**0.5)
    assert table.weight.grad.to_dense().norm() == pytest.approx(1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(2, 128, 32), (2, 32, 128), (2, 32, 40)])
def test_orthogonalising_iterates_on_the_singular_values(shape, dtype):
    left, values, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = values * torch.logspace(0, -4, 32)  # gradients are nearly of low rank
    ours = orthogonalised((left * values[:, None] @ right).to(dtype), 5).float()
    values, (a, b, c) = values / values.norm(dim=1, keepdim=True), COEFFICIENTS
    for _ in range(5):
        values = a * values + b * values**3 + c * values**5
    expected = left * values[:, None] @ right
    assert (ours - expected).norm() / expected.norm() < (0.01 if dtype == torch.float32 else 0.25)
    assert torch.linalg.svdvals(ours).max() < 1.3


@pytest.mark.parametrize(("shape", "scale"), [((32, 8), 2), ((8, 32), 1)])
def test_muon_scales_a_tall_matrix_by_its_aspect(shape, scale):
    weight = torch.nn.Parameter(torch.zeros(shape))
    weight.grad = torch.randn(shape)
    expected = -scale * orthogonalised(weight.grad[None], 5)[0]
    settings = {"lr": 1, "momentum": 0.95, "iterations": 5, "weight_decay": 0}
    MuonUpdate([{"params": [weight]}], torch.float32, **settings).step()
    torch.testing.assert_close(weight.data, expected, atol=1e-4, rtol=0)
