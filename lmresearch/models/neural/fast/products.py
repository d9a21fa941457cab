"""Matrix products through oneDNN, where it is faster. Elsewhere they are PyTorch's own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.backends.cpu import get_cpu_capability
from torch.nn import functional as F

from lmresearch.models.neural.fast.fallback import with_fallback

# MKL leaves AMD's AVX-512 unused, so oneDNN is twice as fast there. With AVX2 alone, MKL is faster.
USE_ONEDNN = torch.backends.mkldnn.is_available() and get_cpu_capability() == "AVX512"
SMALL_PRODUCT = 1 << 19  # in multiplications; below this, calling oneDNN costs more than it saves


def compute_dtype(x: Tensor) -> torch.dtype:
    """The dtype that autocast would give a product with `x`."""
    device = x.device.type
    mixed = device in ("cpu", "cuda") and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if mixed else x.dtype


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return USE_ONEDNN and x.is_cpu and x.numel() * weight.shape[0] >= SMALL_PRODUCT


@with_fallback(lambda device: False)
def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # oneDNN may be held to older instructions than the processor has.
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


@with_fallback(F.linear)
def onednn_product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias` without autograd."""
    if x.dtype != torch.float64 and _suits_onednn(x, weight):
        return onednn_product(x, weight, bias)
    return F.linear(x, weight, bias)


def weight_gradient(grad: Tensor, x: Tensor, total: Tensor | None = None) -> Tensor:
    """`grad.T @ x`, added to `total` if there is one."""
    if grad.dtype != torch.float32 or not (USE_ONEDNN and grad.is_cpu):
        return grad.T @ x if total is None else total.addmm_(grad.T, x)
    # oneDNN copies its first argument, so that is the narrower one.
    part = product(grad.T, x.T) if grad.shape[1] <= x.shape[1] else product(x.T, grad.T).T
    return part if total is None else total.add_(part)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, weight = ctx.saved_tensors
        grad_bias = grad.sum(0) if ctx.needs_input_grad[2] else None
        return product(grad, weight.T), weight_gradient(grad, x), grad_bias


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, with gradients."""
    if not _suits_onednn(x, weight) or compute_dtype(x) != torch.float32:
        return F.linear(x, weight, bias)
    return _Linear.apply(x.reshape(-1, x.shape[-1]), weight, bias).view(*x.shape[:-1], len(weight))


class Linear(nn.Linear):
    """`nn.Linear`, faster on the CPU."""

    cast_weight: Tensor | None = None  # inside `weights_cast_at_once`

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight if self.cast_weight is None else self.cast_weight, self.bias)


@contextmanager
def weights_cast_at_once(layers: Sequence[Linear], dtype: torch.dtype) -> Iterator[None]:
    """Autocast launches a kernel for each weight and each gradient. This takes four for all."""
    weights = [layer.weight for layer in layers]
    if weights:
        flat = torch.cat([weight.flatten() for weight in weights]).to(dtype)
        for layer, part in zip(layers, flat.split([w.numel() for w in weights]), strict=True):
            layer.cast_weight = part.view_as(layer.weight)
    try:
        yield
    finally:
        for layer in layers:
            layer.cast_weight = None
