"""The processes that torchrun starts for one run. Without it, there is one and these do nothing."""

import atexit
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from lmresearch.support.machine import process_count, process_rank


def connect(device: torch.device) -> None:
    if process_count() > 1 and not dist.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        # Small agreements go through gloo, so that they never wait for a GPU.
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)


def all_reduce_max(*values: float) -> list[float]:
    """Each value's maximum over the processes, so that all of them decide alike."""
    if process_count() == 1:
        return [*values]
    dist.all_reduce(shared := torch.tensor(values, dtype=torch.float64), dist.ReduceOp.MAX)
    return shared.tolist()


def all_reduce(values: np.ndarray) -> np.ndarray:
    """The sum over the processes, in place."""
    if process_count() > 1:
        dist.all_reduce(torch.from_numpy(values))
    return values


def from_all(parts: dict[str, dict[str, Tensor]]) -> dict[str, dict[str, Tensor]]:
    """The union of each process's named parts."""
    if process_count() == 1:
        return parts
    each: list[Any] = [None] * process_count()
    mine = {part: {key: x.cpu() for key, x in tensors.items()} for part, tensors in parts.items()}
    dist.all_gather_object(each, mine)
    return {name: tensors for theirs in each for name, tensors in theirs.items()}


def shard(items: np.ndarray) -> np.ndarray:
    return items[process_rank() :: process_count()]
