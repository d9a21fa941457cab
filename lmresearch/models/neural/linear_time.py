"""Mixers with a state of fixed size, so that a token costs the same however many came before."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lmresearch.models.neural.body import State
from lmresearch.models.neural.fast.convolution import depthwise_convolution
from lmresearch.models.neural.fast.products import Linear
from lmresearch.models.neural.linear_attention import linear_attention

TAPS = 4
STEP_SIZES, RATES = (0.001, 0.1), (1.0, 16.0)  # at the start, as in Mamba-2
EPSILON = 1e-5


class Mamba2(nn.Module):
    """Dao and Gu (2024): `expand * width` channels, each with a state of `state_size` numbers.

    The paper's B, C and x are the keys, the queries and the values. The heads share B and C.
    """

    def __init__(self, width: int, heads: int, state_size: int, expand: int) -> None:
        super().__init__()
        self.heads, inner = heads, expand * width
        self.sizes = state_size, state_size, inner
        self.qkv = ConvolvedProjection(width, sum(self.sizes))
        self.decay = Decay(width, heads)
        self.skip = nn.Parameter(torch.ones(heads))  # the paper's D
        self.gate, self.norm = Linear(width, inner, bias=False), nn.RMSNorm(inner, EPSILON)
        self.out = Linear(inner, width, bias=False)

    def forward(self, x: Tensor, past: State) -> tuple[Tensor, State]:
        """From (batch, time, width) to the same shape. The state is the convolution's, and S."""
        recent, s = past or (None, None)
        qkv, recent = self.qkv(x, recent)
        q, k, v = qkv[:, :, None].split(self.sizes, dim=3)
        v = v.contiguous().view(*x.shape[:2], self.heads, -1)
        step_size, log_decay = self.decay(x)
        y, s = linear_attention(q, k, v, step_size, log_decay, s, delta_rule=False)
        y = y + self.skip[:, None] * v
        return self.out(self.norm(y.flatten(2) * F.silu(self.gate(x)))), (recent, s)

    def mixing_flops(self, length: int) -> int:
        """A token writes to S and reads from it."""
        return 4 * self.sizes[1] * self.sizes[2]


class GatedDeltaNet(nn.Module):
    """Yang, Kautz and Hatamizadeh (2025): a write replaces what its key held.

    Each head has keys of `state_size`. Between them, the heads have `expand * width` values.
    """

    def __init__(self, width: int, heads: int, state_size: int, expand: int) -> None:
        super().__init__()
        self.heads, inner = heads, expand * width
        self.sizes = heads * state_size, heads * state_size, inner
        self.qkv = ConvolvedProjection(width, sum(self.sizes))
        self.decay, self.beta = Decay(width, heads), Linear(width, heads, bias=False)
        self.gate, self.norm = Linear(width, inner, bias=False), nn.RMSNorm(inner // heads, EPSILON)
        self.out = Linear(inner, width, bias=False)

    def forward(self, x: Tensor, past: State) -> tuple[Tensor, State]:
        """From (batch, time, width) to the same shape. The state is the convolution's, and S."""
        recent, s = past or (None, None)
        qkv, recent = self.qkv(x, recent)
        q, k, v = (part.unflatten(2, (self.heads, -1)) for part in qkv.split(self.sizes, dim=2))
        # The paper also gives q length 1, but the norm of y undoes any scale that q has.
        k = k * (k.square().sum(3, keepdim=True) + EPSILON).rsqrt()
        _, log_decay = self.decay(x)
        y, s = linear_attention(q, k, v, self.beta(x).sigmoid(), log_decay, s, delta_rule=True)
        return self.out(self.norm(y).flatten(2) * F.silu(self.gate(x))), (recent, s)

    def mixing_flops(self, length: int) -> int:
        """A token reads what its key holds, writes to S and reads from it."""
        return 6 * self.sizes[1] * self.sizes[2] // self.heads


class ConvolvedProjection(nn.Module):
    """A linear layer, a causal convolution over each channel's last few positions, and SiLU."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.linear = Linear(width, channels, bias=False)
        self.taps = nn.Parameter(torch.empty(channels, 1, TAPS).uniform_(-1, 1).div_(TAPS**0.5))

    def forward(self, x: Tensor, recent: Tensor | None) -> tuple[Tensor, Tensor]:
        """Returns (batch, time, channels), and the last few inputs as the next `recent`."""
        x = self.linear(x)
        recent = x.new_zeros(len(x), TAPS - 1, x.shape[2]) if recent is None else recent
        x = torch.cat([recent.to(x.dtype), x], dim=1)
        return F.silu(depthwise_convolution(x, self.taps)), x[:, 1 - TAPS :].clone()


class Decay(nn.Module):
    """How much of its state each head keeps at a position: exp(-rate * step size)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        step_sizes = torch.empty(heads).uniform_(*map(math.log, STEP_SIZES)).exp_()
        self.linear = Linear(width, heads, bias=False)
        self.bias = nn.Parameter(step_sizes.expm1_().log_())  # the inverse of softplus
        self.log_rate = nn.Parameter(torch.empty(heads).uniform_(*RATES).log_())

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The step sizes and the logs of the decays, each (batch, time, heads)."""
        step_size = F.softplus(self.linear(x) + self.bias)
        return step_size, -self.log_rate.exp() * step_size
