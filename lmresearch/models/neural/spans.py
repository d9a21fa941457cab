"""Spans of the token stream, and the padded rows that hold them."""

import numpy as np
import torch
from torch import Tensor

PADDING = -100  # as a target; the `ignore_index` of PyTorch's losses


def rows(
    tokens: np.ndarray | Tensor, starts: np.ndarray, ends: np.ndarray, device: torch.device
) -> Tensor:
    """(inputs, targets) with a row for each span of targets. The stream is read as a circle."""
    positions = starts[:, None] + np.arange(-1, max(1, (ends - starts).max()))
    real, positions = positions[:, 1:] < ends[:, None], positions % len(tokens)
    if isinstance(tokens, Tensor):
        window = tokens[sent(positions, device)].long()
        return torch.stack([window[:, :-1], window[:, 1:].where(sent(real, device), PADDING)])
    ids = tokens[positions].astype(np.int64)
    return sent(np.stack([ids[:, :-1], np.where(real, ids[:, 1:], PADDING)]), device)


def sent(array: np.ndarray, device: torch.device) -> Tensor:
    """From pinned memory, a copy to a GPU does not make the host wait."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def cut_spans(starts: np.ndarray, ends: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Cut each span every `size` tokens; return the parts, and the start of each one's span."""
    counts = -(-(ends - starts) // size)
    span = np.repeat(np.arange(len(starts)), counts)
    offsets = (np.arange(len(span)) - (np.cumsum(counts) - counts)[span]) * size
    firsts = starts[span] + offsets
    return firsts, np.minimum(firsts + size, ends[span]), starts[span]
