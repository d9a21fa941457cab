"""Causal self-attention, the Transformer's usual mixer."""

import torch
from torch import Tensor, nn

from lmresearch.models.neural.body import State
from lmresearch.models.neural.fast.attention import causal_attention
from lmresearch.models.neural.fast.products import Linear
from lmresearch.models.neural.fast.rotary import rotary_table, rotated

ROTARY_BASE = 10_000


class Attention(nn.Module):
    """With rotary position embeddings (Su et al. 2021), for up to `context` positions."""

    def __init__(self, width: int, heads: int, context: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.out = Linear(width, 3 * width, bias=False), Linear(width, width, bias=False)
        table = rotary_table(context, pairs=width // heads // 2, base=ROTARY_BASE)
        self.rotary = nn.Buffer(table, persistent=False)

    def forward(self, x: Tensor, past: State) -> tuple[Tensor, State]:
        """From (batch, time, width) to the same shape. The state is the keys and values so far."""
        (batch, time, width), seen = x.shape, past[0].shape[2] if past else 0
        qkv = self.qkv(x).view(batch, time, 3, self.heads, -1, 2)
        parts = rotated(qkv, self.rotary[:, seen : seen + time])
        q, k, v = (part.flatten(-2).transpose(1, 2) for part in parts)
        if past:
            k, v = torch.cat([past[0], k], dim=2), torch.cat([past[1], v], dim=2)
        return self.out(self.attend(q, k, v).transpose(1, 2).reshape(batch, time, width)), (k, v)

    def mixing_flops(self, length: int) -> int:
        """A token's two products with a row's keys and values, masked ones included."""
        return 4 * length * self.out.in_features

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Each is (batch, heads, time, head size). Keys and values may start before the queries."""
        return causal_attention(q, k, v)
