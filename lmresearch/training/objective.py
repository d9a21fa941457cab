"""What the trainer minimises: the head's loss, and any penalties that the layers add."""

import torch
from torch import Tensor, nn

from lmresearch.models.neural import Network, State
from lmresearch.models.neural.auxiliary import Reports, collecting
from lmresearch.models.neural.head import log_probabilities, overrides
from lmresearch.models.neural.spans import PADDING


class Objective(nn.Module):
    """A module, so that `DistributedDataParallel` can wrap it."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.scalars = network, Reports().scalars

    def forward(
        self, inputs: Tensor, targets: Tensor, state: State
    ) -> tuple[Tensor, Tensor, State]:
        """From ids (batch, time): the summed loss, the summed exact nats, and the state."""
        head, targets = self.network.head, targets.flatten()
        with collecting(reports := Reports(scalars=self.scalars)):
            hidden, state = self.network.body(inputs, state)
            hidden = hidden.flatten(0, 1)
            loss = head.loss(hidden, targets)
        nats = loss.detach()
        if overrides(head, "loss"):  # the curves show the true cost, whatever is minimised
            with torch.autocast(hidden.device.type, enabled=False):
                each = log_probabilities(head, hidden.float(), targets.clamp(min=0))
            nats = -(each * (targets != PADDING)).sum()
        if reports.penalties:
            loss = loss + sum(reports.penalties) * (targets != PADDING).sum()
        return loss, nats, state
