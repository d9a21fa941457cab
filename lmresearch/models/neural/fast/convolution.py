"""A depthwise convolution over time. On the CPU, PyTorch's own has a slow backward pass."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def depthwise_convolution(x: Tensor, weight: Tensor) -> Tensor:
    """From x (batch, time + taps - 1, channels) and weight (channels, 1, taps), without padding."""
    weight = weight.to(x.dtype)
    if x.shape[1] == weight.shape[2]:  # one position, as in sampling
        return (x * weight[:, 0].T).sum(1, keepdim=True).to(x.dtype)
    return _Convolution.apply(x, weight) if x.is_cpu else _convolve(x, weight)


def _convolve(x: Tensor, weight: Tensor, padding: int = 0) -> Tensor:
    """As an image one pixel high with its channels last, so that nothing is transposed."""
    image = x[:, None].permute(0, 3, 1, 2)
    result = F.conv2d(image, weight[:, :, None], padding=(0, padding), groups=len(weight))
    return result.squeeze(2).mT


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _convolve(x, weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        taps, time = weight.shape[2], grad.shape[1]
        each = [(grad * x[:, tap : tap + time]).sum((0, 1)) for tap in range(taps)]
        return _convolve(grad, weight.flip(2), taps - 1), torch.stack(each, 1)[:, None]
