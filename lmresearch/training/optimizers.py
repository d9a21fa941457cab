"""The `optimizer` group."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lmresearch.models.neural import Network
from lmresearch.models.neural.fast.foreach import add_all, multiply_all
from lmresearch.support.settings import Count, NonNegative, Positive, Rate

NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # Jordan et al. (2024)


@dataclass(kw_only=True)
class Optimizer(ABC):
    """Settings, from which `build` makes PyTorch optimizers. The schedule scales their rates."""

    lr: Positive
    weight_decay: NonNegative = 0.0  # of matrices, not of biases and gains

    @abstractmethod
    def build(
        self, network: Network, dtype: torch.dtype
    ) -> torch.optim.Optimizer | list[torch.optim.Optimizer]:
        """One optimizer, or several that between them update each parameter once."""

    def groups(self, parameters: list[nn.Parameter]) -> list[dict[str, Any]]:
        """Parameter groups in which only the matrices decay."""
        return [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]


@dataclass(kw_only=True)
class SGD(Optimizer):
    momentum: Rate = 0.0

    def build(self, network: Network, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
        groups = self.groups([*network.parameters()])
        return [torch.optim.SGD(groups, self.lr, self.momentum, fused=True)]


@dataclass(kw_only=True)
class AdamW(Optimizer):
    betas: tuple[Rate, Rate] = (0.9, 0.99)

    def build(self, network: Network, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
        groups = self.groups([*network.parameters()])
        return [torch.optim.AdamW(groups, self.lr, self.betas, fused=True)]


@dataclass(kw_only=True)
class Muon(Optimizer):
    """Orthogonalised momentum for the hidden matrices, and AdamW for the rest."""

    momentum: Rate = 0.95
    iterations: Count = 5
    adamw_lr: Positive = 0.006
    adamw_weight_decay: NonNegative = 0.0
    betas: tuple[Rate, Rate] = (0.9, 0.99)

    def build(self, network: Network, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
        tables = {network.body.embedding.weight, network.head.weight}
        hidden = [p for p in network.parameters() if p.ndim == 2 and p not in tables]
        rest = [p for p in network.parameters() if p.ndim != 2 or p in tables]
        groups = AdamW(lr=self.adamw_lr, weight_decay=self.adamw_weight_decay).groups(rest)
        adamw = torch.optim.AdamW(groups, self.adamw_lr, self.betas, fused=True)
        return [_Muon([{"params": hidden}], self, dtype), adamw]


class _Muon(torch.optim.Optimizer):
    """Unlike PyTorch's, it batches matrices of one shape, and uses bf16 only if the run does."""

    def __init__(self, groups: list[dict[str, Any]], settings: Muon, dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": settings.lr})
        self.settings, self.dtype = settings, dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        lr, settings, by_shape = self.param_groups[0]["lr"], self.settings, defaultdict(list)
        for weight in self.param_groups[0]["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for (height, width), weights in by_shape.items():
            updates = weights[0].new_empty(len(weights), height, width, dtype=self.dtype)
            for weight, update in zip(weights, updates, strict=True):
                if not (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(weight)
                state["momentum"].lerp_(weight.grad, 1 - settings.momentum)
                update.copy_(weight.grad.lerp_(state["momentum"], settings.momentum))  # Nesterov
            updates = orthogonalised(updates, settings.iterations).to(weights[0].dtype)
            if settings.weight_decay:
                multiply_all(weights, 1 - lr * settings.weight_decay)
            add_all(weights, [*updates], -lr * max(1, height / width) ** 0.5)


def orthogonalised(x: Tensor, iterations: int) -> Tensor:
    """Bring the singular values of each matrix near 1, keeping its singular vectors."""
    a, b, c = NEWTON_SCHULZ
    tall = x.shape[1] > x.shape[2]
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(iterations):
        gram = x.mT @ x if tall else x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        x = x @ factor if tall else factor @ x
    return x


def clip(gradients: list[Tensor], limit: float | None) -> Tensor:
    """Scale the gradients down to a joint norm of `limit`; return the norm they had."""
    norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
    if limit and not (norm.is_cpu and norm <= limit):
        multiply_all(gradients, (limit / (norm + 1e-6)).clamp(max=1))
    return norm
