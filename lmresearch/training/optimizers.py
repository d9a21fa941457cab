"""The `optimizer` group."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from lmresearch.models.neural import Network
from lmresearch.support.settings import Count, NonNegative, Positive, Rate
from lmresearch.training.settings import ByBytes, interpolated
from lmresearch.training.updates import (
    AdamWUpdate,
    Group,
    MuonUpdate,
    RowRMSpropUpdate,
    SGDUpdate,
    UpdateRule,
)

type Built = torch.optim.Optimizer | UpdateRule


@dataclass(kw_only=True)
class Optimizer(ABC):
    """Settings, from which `build` makes PyTorch optimizers. The schedule scales their rates."""

    lr: Positive
    weight_decay: NonNegative = 0.0  # of matrices, not of biases and gains

    @abstractmethod
    def build(self, network: Network, dtype: torch.dtype) -> Built | list[Built]:
        """One optimizer, or several that between them update each parameter once."""

    def settings_for(self, train_bytes: int) -> dict[str, Any]:
        """The values of those settings that were left to follow the size of the training text."""
        return {}

    def groups(self, parameters: Sequence[Tensor]) -> list[Group]:
        """Parameter groups in which only the matrices decay."""
        return [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]


@dataclass(kw_only=True)
class SparseOptimizer(Optimizer):
    sparse: bool = False  # update only the embedding rows that a step touched

    def tables(self, network: Network) -> list[Tensor]:
        return network.lookup_tables if self.sparse else []


@dataclass(kw_only=True)
class SGD(SparseOptimizer):
    momentum: Rate = 0.0

    def build(self, network: Network, dtype: torch.dtype) -> list[Built]:
        groups = self.groups([*network.parameters()])
        return [SGDUpdate(groups, self.tables(network), lr=self.lr, momentum=self.momentum)]


@dataclass(kw_only=True)
class AdamW(SparseOptimizer):
    betas: tuple[Rate, Rate] = (0.9, 0.99)

    def build(self, network: Network, dtype: torch.dtype) -> list[Built]:
        groups = self.groups([*network.parameters()])
        return [AdamWUpdate(groups, self.tables(network), lr=self.lr, betas=self.betas)]


@dataclass(kw_only=True)
class Muon(SparseOptimizer):
    """Orthogonalised momentum for the hidden matrices, and AdamW for biases and gains.

    The embeddings and the head get RMSprop by rows if `sparse`, and otherwise AdamW.
    """

    momentum: Rate = 0.95
    iterations: Count = 5
    adamw_lr: Positive = 0.006
    adamw_weight_decay: NonNegative | None = 0.0  # None follows `decay_by_bytes`
    decay_by_bytes: ByBytes = field(default_factory=lambda: [(1, 0.0)])
    betas: tuple[Rate, Rate] = (0.9, 0.99)

    def settings_for(self, train_bytes: int) -> dict[str, Any]:
        if self.adamw_weight_decay is not None:
            return {}
        return {"adamw_weight_decay": interpolated(self.decay_by_bytes, train_bytes)}

    def build(self, network: Network, dtype: torch.dtype) -> list[Built]:
        weights, tables = [*network.parameters()], self.tables(network)
        embeddings = {network.body.embedding.weight, network.head.weight, *tables}
        hidden = [w for w in weights if w.ndim == 2 and w not in embeddings]
        by_rows = [w for w in weights if w in embeddings and self.sparse]
        rest = [w for w in weights if w not in {*hidden, *by_rows}]
        adamw = AdamW(lr=self.adamw_lr, weight_decay=self.adamw_weight_decay or 0.0)
        muon = {"lr": self.lr, "momentum": self.momentum, "iterations": self.iterations}
        rules: list[Built] = [
            MuonUpdate([{"params": hidden, "weight_decay": self.weight_decay}], dtype, **muon),
            AdamWUpdate(adamw.groups(rest), lr=adamw.lr, betas=self.betas),
        ]
        if self.sparse:
            groups = adamw.groups(by_rows)
            rules.append(RowRMSpropUpdate(groups, tables, lr=adamw.lr, beta=self.betas[1]))
        return rules
