"""Causal attention, by whichever route is fastest for its shape."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lmresearch.models.neural.fast.products import compute_dtype

SHORT_ROW = 256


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
