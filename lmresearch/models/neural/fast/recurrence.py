"""One layer of PyTorch's recurrent cells, run with weights of our own choosing."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lmresearch.models.neural.fast.fallback import with_fallback
from lmresearch.models.neural.fast.products import product, weight_gradient

CELLS: dict[str, Any] = {"rnn_tanh": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}


def _through_the_module(
    x: Tensor, state: list[Tensor], mode: str, weights: list[Tensor]
) -> tuple[Tensor, ...]:
    """In fp32."""
    cell = CELLS[mode](x.shape[2], state[0].shape[2], device="meta")
    dtype, names = torch.float32, dict(cell.named_parameters())
    given = {name: weight.to(dtype) for name, weight in zip(names, weights, strict=True)}
    start = tuple(part.to(dtype) for part in state)
    arguments = x.to(dtype), start if len(start) > 1 else start[0]
    output, final = torch.func.functional_call(cell, given, arguments)
    return (output, *final) if len(start) > 1 else (output, final)


@with_fallback(_through_the_module)
def recurrent_layer(
    x: Tensor, state: list[Tensor], mode: str, weights: list[Tensor]
) -> tuple[Tensor, ...]:
    """From x (time, batch, size): the outputs (time, batch, width), then the state's parts."""
    for_backward = torch.is_grad_enabled()
    if x.is_cuda:  # cuDNN wants the weights in one buffer
        flat = torch.cat([w.flatten() for w in weights]).split([w.numel() for w in weights])
        weights = [part.view_as(w) for part, w in zip(flat, weights, strict=True)]
    if mode == "lstm" and len(x) == 1 and not for_backward:
        # For one step, oneDNN would spend longer on repacking the weights.
        h, c = torch.lstm_cell(x[0], [part[0] for part in state], *weights)
        return h[None], h[None], c[None]
    if mode == "rnn_tanh" and x.is_cpu:
        h = _Elman.apply(F.linear(x, weights[0], weights[2] + weights[3]), state[0], weights[1])
        return h, h[-1:]
    # torch.lstm, torch.gru or torch.rnn_tanh. The compiler knows them only as operators.
    fused = getattr(torch.ops.aten if torch.compiler.is_compiling() else torch, mode)
    options = True, 1, 0.0, for_backward, False, False  # biased, one plain layer
    return fused(x, state if len(state) > 1 else state[0], weights, *options)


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
