"""softmax(U h + b), a chunk of rows at a time, so that the logits are never all in memory."""

import math
from collections.abc import Callable
from itertools import repeat
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from lmresearch.models.neural.fast.products import compute_dtype, product, weight_gradient

CPU_LOGITS, GPU_LOGITS = 1 << 23, 1 << 28  # in a chunk
MIN_ROWS, GPU_ALIGNMENT = 128, 64
TILE_LOGITS, TILE_WORDS = 1 << 20, 1 << 10
SAFE_LOG = 60  # fp32 reaches from e^-87 to e^88
LN_2 = math.log(2)


def linear_cross_entropy(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """The sum of -ln P(target) over the rows whose target is not negative."""
    return _Loss.apply(hidden.to(compute_dtype(hidden)), weight, bias, targets)


def linear_log_probabilities(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor
) -> Tensor:
    """ln P(target) for each row, without gradients."""
    chosen = (hidden * weight[targets]).sum(1) + bias[targets]
    if hidden.is_cpu:
        # Logits are seldom so far from 0 that they need a shift, though GPT-2's are near -100.
        # The target's logit then serves as one. On AMD, exp2 is faster than exp.
        shift = chosen if (chosen.abs() > SAFE_LOG / 2).any() else None
        totals = _over_tiles(_log_sum_exp2, hidden / LN_2, weight, bias / LN_2, shift)
        if (totals.abs() < SAFE_LOG).all():
            return (chosen - totals if shift is None else -totals).clamp(max=0)
    totals = _over_tiles(lambda logits, _: logits.logsumexp(1), hidden, weight, bias, None)
    return (chosen - totals).clamp(max=0)


def _log_sum_exp2(logits: Tensor, shift: Tensor | None) -> Tensor:
    shifted = logits if shift is None else logits.sub_(shift[:, None] / LN_2)
    return shifted.exp2_().sum(1).log()


def _over_tiles(
    log_sum_exp: Callable[[Tensor, Tensor | None], Tensor],
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor,
    shift: Tensor | None,
) -> Tensor:
    """The log of each row's total, from tiles of the logits that fit in the processor's cache."""
    words = min(len(weight), TILE_WORDS) if weight.is_cpu else len(weight)
    rows = TILE_LOGITS // words if weight.is_cpu else chunk_rows(weight) // 4
    slices = [*zip(weight.split(words), bias.split(words), strict=True)]
    shifts = repeat(None) if shift is None else shift.split(rows)
    totals = [
        torch.stack([log_sum_exp(product(h, *part), s) for part in slices]).logsumexp(0)
        for h, s in zip(hidden.split(rows), shifts, strict=False)
    ]
    return torch.cat(totals)


def chunk_rows(weight: Tensor) -> int:
    return max(MIN_ROWS, (CPU_LOGITS if weight.is_cpu else GPU_LOGITS) // len(weight))


class _Loss(torch.autograd.Function):
    """The gradient at the logits is P - onehot(target), so it is known on the way forward."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
        parts = -(-len(hidden) // chunk_rows(weight))
        matrix, offset = _aligned(weight.to(hidden.dtype), bias.to(hidden.dtype))
        masks, targets = (targets >= 0).to(hidden.dtype)[:, None], targets.clamp(min=0)
        grad_hidden, chosen, grad_weight, grad_bias = [], [], None, None
        chunks = (x.chunk(parts) for x in (hidden, targets, masks))
        for h, target, mask in zip(*chunks, strict=True):
            p = product(h, matrix, offset)
            p = torch.softmax(p, 1, out=p) if p.is_cpu else p.softmax(1, dtype=p.dtype)
            at = torch.arange(len(p), device=p.device), target  # scatter_ would copy bf16 logits
            chosen.append(p[at])
            p[at] = chosen[-1] - 1
            # Padding is masked in the small factors, which spares a pass over the logits.
            grad_hidden.append(product(p, matrix.T).mul_(mask))
            grad_weight = weight_gradient(p, h * mask, grad_weight)
            own = (mask.T @ p)[0].to(bias.dtype)
            grad_bias = own if grad_bias is None else grad_bias + own
        assert grad_weight is not None and grad_bias is not None
        grad_weight = grad_weight[: len(weight)].to(weight.dtype).contiguous()
        ctx.gradients = _joined(grad_hidden), grad_weight, grad_bias[: len(weight)]
        likelihood = _joined(chosen).to(weight.dtype).clamp(min=torch.finfo(torch.float32).tiny)
        return -(likelihood.log() * masks[:, 0]).sum()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None
        return *(gradient.mul_(scale) for gradient in gradients), None


def _aligned(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """A GPU's fast products need aligned sizes, so it gets some more words, of probability 0."""
    if weight.is_cpu or not (more := -len(weight) % GPU_ALIGNMENT):
        return weight, bias
    return F.pad(weight, (0, 0, 0, more)), F.pad(bias, (0, more), value=-math.inf)


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts) if parts[1:] else parts[0]
