"""A body under the head, and its weights as plain tensors."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from lmresearch.models.neural.body import Body, State
from lmresearch.models.neural.head import Head

PADDING = -1  # as a target


class Network(nn.Module):
    def __init__(self, body: Body) -> None:
        super().__init__()
        self.body, self.head = body, Head(body)

    @property
    def device(self) -> torch.device:
        return self.head.bias.device

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def forward(self, inputs: Tensor, targets: Tensor, state: State) -> tuple[Tensor, State]:
        """The training loss in nats, summed over the targets."""
        hidden, state = self.body(inputs, state)
        return self.head.loss(hidden.flatten(0, 1), targets.flatten()), state

    def weights(self) -> dict[str, Tensor]:
        """A copy on the CPU, with tied weights once."""
        return {name: x.detach().to("cpu", copy=True) for name, x in self._stored().items()}

    @torch.no_grad()
    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        stored = self._stored()
        if {n: x.shape for n, x in stored.items()} != {n: x.shape for n, x in weights.items()}:
            raise ValueError("the weights do not fit the model's settings")
        for name, tensor in stored.items():
            tensor.copy_(weights[name])

    def _stored(self) -> dict[str, Tensor]:
        unique = dict(self.named_parameters()) | dict(self.named_buffers())
        return {name: unique[name] for name in self.state_dict() if name in unique}


def rows(
    tokens: np.ndarray | Tensor, starts: np.ndarray, ends: np.ndarray, device: torch.device
) -> Tensor:
    """(inputs, targets) with a row for each span of targets. The stream is read as a circle."""
    positions = starts[:, None] + np.arange(-1, max(1, (ends - starts).max()))
    real, positions = _sent(positions < ends[:, None], device), positions % len(tokens)
    if isinstance(tokens, Tensor):
        window = tokens[_sent(positions, device)].long()
    else:
        window = _sent(tokens[positions].astype(np.int64), device)
    return torch.stack([window[:, :-1], window.where(real, PADDING)[:, 1:]])


def _sent(array: np.ndarray, device: torch.device) -> Tensor:
    """From pinned memory, a copy to a GPU does not make the host wait."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def cut_spans(starts: np.ndarray, ends: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Cut each span every `size` tokens; return the parts, and the start of each one's span."""
    counts = -(-(ends - starts) // size)
    span = np.repeat(np.arange(len(starts)), counts)
    offsets = (np.arange(len(span)) - (np.cumsum(counts) - counts)[span]) * size
    return (
        starts[span] + offsets,
        np.minimum(starts[span] + offsets + size, ends[span]),
        starts[span],
    )


def line_spans(tokens: np.ndarray, eos: int) -> tuple[np.ndarray, np.ndarray]:
    edges = np.r_[0, np.flatnonzero(tokens[:-1] == eos) + 1, len(tokens)]
    return edges[:-1], edges[1:]
