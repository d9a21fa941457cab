"""Dropout with few draws from the random generator."""

import torch
from torch import Tensor
from torch.nn import functional as F


def dropout(x: Tensor, rate: float, shape: tuple[int, ...] | None = None) -> Tensor:
    """A mask of a smaller `shape` is shared along its dimensions of size 1."""
    if not rate:
        return x
    size = torch.Size(shape or x.shape)
    if not x.is_cpu or torch.compiler.is_compiling():
        return x * F.dropout(x.new_ones(size), rate) if shape else F.dropout(x, rate)
    # The CPU generator is serial and slow, so each draw is cut into four 16-bit numbers.
    draws = torch.empty(size.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[: size.numel()].view(size) >= int(rate * 2**16) - 2**15
    return x * kept.view(torch.uint8).to(x.dtype) * (1 / (1 - rate))
