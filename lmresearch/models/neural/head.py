"""The `head` group: from hidden vectors to logits, and to the training loss."""

from dataclasses import InitVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lmresearch.models.neural.body import Body, Settings
from lmresearch.models.neural.fast import softmax
from lmresearch.models.neural.fast.products import Linear, linear


class Head(Settings, nn.Module):
    """The exact softmax of U h + b. Scores come from `logits` alone; `loss` only trains."""

    body: InitVar[Body]

    def __post_init__(self, body: Body) -> None:
        nn.Module.__init__(self)
        size = body.input_size if body.tied else body.width
        self.project = nn.Identity() if size == body.width else Linear(body.width, size, False)
        self.weight = body.embedding.weight
        if not body.tied:
            weight = torch.empty(body.vocab_size, size)
            self.weight = nn.Parameter(weight.uniform_(-body.init_range, body.init_range))
        self.bias = nn.Parameter(torch.zeros(body.vocab_size))
        self.logit_cap = body.logit_cap
        self.sparse_gradient = False  # whether `loss` may give `weight` one; the trainer sets it
        self.build()

    def build(self) -> None:
        """Make any further layers."""

    @property
    def is_exact(self) -> bool:
        """Whether `loss` is the true cost of the targets."""
        return not overrides(self, "loss")

    @property
    def is_linear(self) -> bool:
        """Whether the logits are U h + b, as the fused losses assume."""
        return not (overrides(self, "logits") or self.logit_cap)

    @property
    def words_per_step(self) -> int:
        """About how many logits `loss` computes for a row."""
        return len(self.bias)

    def mean_words(self, targets: int) -> float:
        """`words_per_step` more exactly: after `start_training`, for batches of this size."""
        return self.words_per_step

    def start_training(self, counts: np.ndarray) -> None:
        """Called once, also on resuming, with each token's count in the training text."""

    def start_step(self, targets: np.ndarray, random: np.random.Generator) -> None:
        """Called with the whole batch's targets. All its parts and processes draw alike."""

    def logits(self, hidden: Tensor) -> Tensor:
        """From (..., width) to (..., vocab_size)."""
        logits, cap = linear(self.project(hidden), self.weight, self.bias), self.logit_cap
        return cap * torch.tanh(logits / cap) if cap else logits

    def loss(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """In nats, summed over hidden (rows, width) and targets (rows,). -100 marks padding."""
        if not self.is_linear:
            return F.cross_entropy(self.logits(hidden), targets, reduction="sum")
        return softmax.linear_cross_entropy(self.project(hidden), self.weight, self.bias, targets)


def overrides(head: Head, method: str, base: type[Head] = Head) -> bool:
    return getattr(type(head), method) is not getattr(base, method)


@torch.no_grad()
def log_probabilities(head: Head, hidden: Tensor, targets: Tensor) -> Tensor:
    """ln P(target) for each row. It is no method, so that no head can leave it unnormalised."""
    if head.is_linear:
        hidden = head.project(hidden)
        return softmax.linear_log_probabilities(hidden, head.weight, head.bias, targets)
    rows = softmax.chunk_rows(head.weight)
    chunks = zip(hidden.split(rows), targets.split(rows), strict=True)
    return -torch.cat([F.cross_entropy(head.logits(h), t, reduction="none") for h, t in chunks])
