"""The `optimizer` group."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lmresearch.models.neural import Network
from lmresearch.support.settings import Count, NonNegative, Positive, Rate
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
    adamw_weight_decay: NonNegative = 0.0
    betas: tuple[Rate, Rate] = (0.9, 0.99)

    def build(self, network: Network, dtype: torch.dtype) -> list[Built]:
        tables, hidden, by_rows, rest = self.tables(network), [], [], []
        embeddings = {network.body.embedding.weight, network.head.weight, *tables}
        for weight in network.parameters():
            if weight in embeddings:
                (by_rows if self.sparse else rest).append(weight)
            else:
                (hidden if weight.ndim == 2 else rest).append(weight)
        adamw = AdamW(lr=self.adamw_lr, weight_decay=self.adamw_weight_decay)
        muon = {"lr": self.lr, "momentum": self.momentum, "iterations": self.iterations}
        rules: list[Built] = [
            MuonUpdate([{"params": hidden, "weight_decay": self.weight_decay}], dtype, **muon),
            AdamWUpdate(adamw.groups(rest), lr=adamw.lr, betas=self.betas),
        ]
        if self.sparse:
            groups = adamw.groups(by_rows)
            rules.append(RowRMSpropUpdate(groups, tables, lr=adamw.lr, beta=self.betas[1]))
        return rules
