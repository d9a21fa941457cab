"""Faster CPU versions of common layers. On other devices they are PyTorch's own."""

import platform
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
SMALL_PRODUCT = 1 << 19  # in multiplications; below this, calling oneDNN costs more than it saves
SHORT_ROW = 256


def compute_dtype(x: Tensor) -> torch.dtype:
    device = x.device.type
    mixed = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if mixed else x.dtype


def _is_small(x: Tensor, weight: Tensor) -> bool:
    return x.numel() * weight.shape[0] < SMALL_PRODUCT


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias` without autograd. On AMD, oneDNN is twice as fast as MKL in fp32."""
    if x.is_cpu and HAS_ONEDNN and x.dtype != torch.float64 and not _is_small(x, weight):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


def weight_gradient(grad: Tensor, x: Tensor, total: Tensor | None = None) -> Tensor:
    """`grad.T @ x`, added to `total` if there is one."""
    if grad.dtype != torch.float32 or not grad.is_cpu:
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


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if _is_small(x, self.weight) or not x.is_cpu or compute_dtype(x) != torch.float32:
            return F.linear(x, self.weight, self.bias)
        rows = _Linear.apply(x.reshape(-1, self.in_features), self.weight, self.bias)
        return rows.view(*x.shape[:-1], self.out_features)


class _Elman(torch.autograd.Function):
    """h_t = tanh(x_t + V h_(t-1)). Autograd would find V's gradient anew at each time step."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, start: Tensor, weight: Tensor) -> Tensor:
        h = torch.cat([start, x])
        for before, now in pairwise(h):
            now.add_(product(before, weight)).tanh_()
        ctx.save_for_backward(h, weight)
        return h[1:]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        h, weight = ctx.saved_tensors
        grad_x, later, back = 1 - h[1:] ** 2, torch.zeros_like(h[0]), weight.T.contiguous()
        for t in reversed(range(len(grad))):
            later = product(grad_x[t].mul_(later.add_(grad[t])), back)
        return grad_x, later[None], weight_gradient(grad_x.flatten(0, 1), h[:-1].flatten(0, 1))


def rnn_tanh(x: Tensor, start: Tensor, weights: list[Tensor], *options: Any) -> tuple[Tensor, ...]:
    """`torch.rnn_tanh` for one layer, with time first."""
    if not x.is_cpu:
        return torch.rnn_tanh(x, start, weights, *options)
    h = _Elman.apply(F.linear(x, weights[0], weights[2] + weights[3]), start, weights[1])
    return h, h[-1:]


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Over (batch, heads, time, size). The last query goes with the last key."""
    (time, size), seen, dtype = q.shape[2:], k.shape[2], compute_dtype(q)
    # On the CPU, the fused kernel is slow in bf16. Short rows do best unfused, and others in fp32.
    unfused = q.is_cpu and dtype != q.dtype and seen <= SHORT_ROW
    with torch.autocast("cpu", enabled=False):
        if not unfused and time in (1, seen):
            return F.scaled_dot_product_attention(q, k, v, is_causal=time > 1)
        future = q.new_full((time, seen), -torch.inf, dtype=dtype).triu(seen - time + 1)
        q, k, v = (x.to(dtype, memory_format=torch.contiguous_format) for x in (q, k, v))
        scores = torch.baddbmm(future, q.flatten(0, 1), k.flatten(0, 1).mT, alpha=size**-0.5)
        return (scores.softmax(2) @ v.flatten(0, 1)).view(q.shape)


def dropout(x: Tensor, rate: float, shape: tuple[int, ...] | None = None) -> Tensor:
    """A mask of a smaller `shape` is shared along its dimensions of size 1."""
    if not rate:
        return x
    size = torch.Size(shape or x.shape)
    if not x.is_cpu:
        return x * F.dropout(x.new_ones(size), rate) if shape else F.dropout(x, rate)
    # The CPU generator is serial and slow, so each draw is cut into four 16-bit numbers.
    draws = torch.empty(size.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[: size.numel()].view(size) >= int(rate * 2**16) - 2**15
    return x * kept.view(torch.uint8).to(x.dtype) * (1 / (1 - rate))
