"""Faster stand-ins for some layers of the transformers library. They compute the same functions."""

import torch
from torch import nn

from lmresearch.models.neural.fast.products import Linear


def use_faster_modules[Model: nn.Module](model: Model) -> Model:
    for parent in [*model.modules()]:
        for name, module in parent.named_children():
            setattr(parent, name, _faster(module))
    return model


def _faster(module: nn.Module) -> nn.Module:
    kind = type(module).__name__
    if kind == "NewGELUActivation":  # the same formula, written out in eight operators
        return nn.GELU(approximate="tanh")
    if type(module) is nn.Linear or kind == "Conv1D":
        weight = module.get_parameter("weight")
        if kind == "Conv1D":  # GPT-2's linear layer, whose weight is transposed
            weight = nn.Parameter(weight.T.contiguous())
        with torch.device("meta"):
            linear = Linear(weight.shape[1], weight.shape[0])
        linear.weight, linear.bias = weight, module.bias  # type: ignore[assignment]
        return linear
    return module
