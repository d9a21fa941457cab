"""Rotary position embeddings (Su et al. 2021), applied to queries and keys."""

from typing import Any

import torch
from torch import Tensor


def rotary_table(context: int, pairs: int, base: float) -> Tensor:
    """Pair i of a head's features is rotated by its position times base^(-i / pairs).

    The table is (3, context, 3, 1, pairs, 2), with a row for each of q, k and v. It holds
    (cos, sin), which is a complex number, then (cos, cos) and (-sin, sin).
    """
    if torch.get_default_device().type == "meta":  # where arithmetic imports torch's compiler
        return torch.empty(3, context, 3, 1, pairs, 2)
    angles = torch.arange(context)[:, None] * base ** -(torch.arange(pairs) / pairs)
    angles = torch.stack([angles, angles, 0 * angles], dim=1)[:, :, None]  # values stay as they are
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([torch.stack(pair, -1) for pair in [(cos, sin), (cos, cos), (-sin, sin)]])


def rotated(qkv: Tensor, table: Tensor) -> tuple[Tensor, ...]:
    """From (batch, time, 3, heads, pairs, 2) to q, k and v, each (batch, time, heads, pairs, 2)."""
    if qkv.is_cpu and not torch.compiler.is_compiling():  # one pass, which no compiler can fuse
        product = torch.view_as_complex(qkv.float()) * torch.view_as_complex(table[0])
        return torch.view_as_real(product).unbind(2)
    return _Rotation.apply(qkv, table[1, :, :2], table[2, :, :2])


class _Rotation(torch.autograd.Function):
    """(a, b) becomes (a cos - b sin, b cos + a sin). The gradient is rotated the other way."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(cos, sin)
        return _rotate(qkv.clone(), cos, sin, 1).unbind(2)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = ctx.saved_tensors
        return _rotate(torch.stack(grads, 2), cos, sin, -1), None, None


def _rotate(qkv: Tensor, cos: Tensor, sin: Tensor, direction: int) -> Tensor:
    """In place, so that it keeps its dtype."""
    qk = qkv[:, :, :2]
    swapped = qk.flip(-1)
    qk.mul_(cos).addcmul_(swapped, sin, value=direction)
    return qkv
