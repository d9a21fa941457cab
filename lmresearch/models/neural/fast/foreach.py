"""In-place updates of many tensors, each in one call."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lmresearch.models.neural.fast.fallback import with_fallback


@with_fallback(lambda tensors, factor: [x.mul_(factor) for x in tensors])
def multiply_all(tensors: Sequence[Tensor], factor: Tensor | float) -> object:
    return torch._foreach_mul_([*tensors], factor)


@with_fallback(lambda xs, ys, scale: [x.add_(y, alpha=scale) for x, y in zip(xs, ys, strict=True)])
def add_all(tensors: Sequence[Tensor], others: Sequence[Tensor], scale: float) -> object:
    return torch._foreach_add_([*tensors], [*others], alpha=scale)


@with_fallback(lambda xs, ys, weight: [x.lerp_(y, weight) for x, y in zip(xs, ys, strict=True)])
def lerp_all(tensors: Sequence[Tensor], ends: Sequence[Tensor], weight: float) -> object:
    return torch._foreach_lerp_([*tensors], [*ends], weight)
