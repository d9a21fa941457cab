"""A decoder with pre-norm blocks and rotary positions. Its state is the keys and values so far."""

from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn

from lmresearch.models.neural.body import Body, State, Windows
from lmresearch.models.neural.ops import Linear, causal_attention
from lmresearch.support.errors import UserError
from lmresearch.support.settings import Count

ROTARY_BASE = 10_000


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.out = Linear(width, 3 * width, bias=False), Linear(width, width, bias=False)

    def forward(self, x: Tensor, turns: Tensor, past: State) -> tuple[Tensor, State]:
        batch, time, width = x.shape
        qkv = self.qkv(x).view(batch, time, 3, self.heads, -1, 2)
        turned = torch.view_as_real(torch.view_as_complex(qkv.float()) * turns).flatten(-2)
        q, k, v = (part.transpose(1, 2) for part in turned.unbind(2))  # (batch, heads, time, size)
        if past:
            k, v = torch.cat([past[0], k], dim=2), torch.cat([past[1], v], dim=2)
        mixed = causal_attention(q, k, v)
        return self.out(mixed.transpose(1, 2).reshape(batch, time, width)), (k, v)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width, bias=False)
        self.attention = Attention(width, heads)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, bias=False),
            Linear(width, 4 * width, bias=False),
            nn.GELU(),
            Linear(4 * width, width, bias=False),
        )


class Transformer(Body):
    carries_state = False

    heads: Count = 4
    context: Annotated[int, Meta(ge=1, le=1 << 16)] = 128
    stride: Count | None = None  # of the evaluation windows; None: half the context

    @property
    def windows(self) -> Windows:
        stride = self.stride or max(1, self.context // 2)
        return Windows(targets=stride, warm_up=self.context - stride)

    def build(self) -> None:
        if self.width % (2 * self.heads) or self.input_size != self.width:
            raise UserError(
                f"model.width must be a multiple of twice model.heads, {2 * self.heads}, and "
                "a Transformer's model.embedding_size must equal it."
            )
        if self.windows.warm_up < 0:
            raise UserError(f"model.stride cannot exceed model.context, {self.context}.")
        self.blocks = nn.ModuleList(Block(self.width, self.heads) for _ in range(self.layers))
        self.norm = nn.LayerNorm(self.width, bias=False)
        # Each pair of features in a query or a key turns at its own rate; values do not turn.
        pairs = self.width // self.heads // 2
        angles = torch.arange(self.context)[:, None] * ROTARY_BASE ** -(torch.arange(pairs) / pairs)
        angles = torch.stack([angles, angles, 0 * angles], dim=1)[:, :, None]
        self.turns = nn.Buffer(torch.stack([angles.cos(), angles.sin()], -1), persistent=False)

    def forward(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        seen = state[0].shape[2] if state else 0
        turns = torch.view_as_complex(self.turns[seen : seen + tokens.shape[1]])
        x = self.embed(tokens).float()  # the residual stream stays in fp32
        cache: State = ()
        for i, block in enumerate(self.blocks):
            assert isinstance(block, Block)
            mixed, past = block.attention(block.attention_norm(x), turns, state[2 * i : 2 * i + 2])
            x = x + self.drop(mixed)
            x = x + self.drop(block.mlp(x))
            cache += past
        return self.norm(x), cache
