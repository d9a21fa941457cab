"""What the trainer minimises: the head's loss, and any penalties that the layers add."""

import torch
from torch import Tensor, nn

from lmresearch.models.neural import Network, State
from lmresearch.models.neural.auxiliary import Reports, collecting
from lmresearch.models.neural.fast.products import Linear, weights_cast_at_once
from lmresearch.models.neural.head import log_probabilities
from lmresearch.models.neural.spans import PADDING


class Objective(nn.Module):
    """A module, so that `DistributedDataParallel` can wrap it."""

    def __init__(self, network: Network, casts_at_once: bool = False) -> None:
        """With `casts_at_once`, the linear layers' weights go to bf16 together."""
        super().__init__()
        layers = (layer for layer in network.body.modules() if type(layer) is Linear)
        self._cast_layers = [*layers] if casts_at_once else []
        self.network, self.scalars = network, Reports().scalars

    def forward(
        self, inputs: Tensor, targets: Tensor, state: State, scored: Tensor | None = None
    ) -> tuple[Tensor, Tensor, State]:
        """From ids (batch, time): the summed loss, the summed exact nats, and the state.

        Where the loss is not exact, the nats cover only `scored`, indices of flat targets.
        """
        head, targets = self.network.head, targets.flatten()
        with collecting(reports := Reports(scalars=self.scalars)):
            with weights_cast_at_once(self._cast_layers, torch.bfloat16):
                hidden, state = self.network.body(inputs, state)
            hidden = hidden.flatten(0, 1)
            loss = head.loss(hidden, targets)
        nats = loss.detach() if head.is_exact else loss.new_zeros(())
        if scored is not None and len(scored):
            head.eval()  # so that how often we log changes no dropout mask
            with torch.autocast(hidden.device.type, enabled=False):
                nats = -log_probabilities(head, hidden[scored].float(), targets[scored]).sum()
            head.train()
        if reports.penalties:
            loss = loss + sum(reports.penalties) * (targets != PADDING).sum()
        return loss, nats, state
