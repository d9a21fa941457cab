"""The processes that torchrun starts for one run. Without it, there is one and these do nothing."""

import atexit
import os
import re
import sys
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from lmresearch.support.errors import UserError
from lmresearch.support.machine import process_count, process_rank

LOST_CONNECTION = re.compile("Connection (closed|reset) by peer|Broken pipe|remote process exit")

_is_mid_job = False


def connect(device: torch.device) -> None:
    global _is_mid_job
    if process_count() > 1 and not dist.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        # Small agreements go through gloo, so that they never wait for a GPU.
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        atexit.register(_disconnect)
    _is_mid_job = True


def end_job() -> None:
    global _is_mid_job
    _is_mid_job = False


def _disconnect() -> None:
    """After a failure, NCCL would wait for the other processes, which are waiting for this one."""
    if _is_mid_job:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)
    dist.destroy_process_group()


def explain_lost_process(error: RuntimeError) -> None:
    if process_count() > 1 and LOST_CONNECTION.search(str(error)):
        raise UserError("Another process of this run has ended. Its output says why.") from None


def require_same(what: str, *values: float) -> None:
    if all_reduce_max(*values) != [-value for value in all_reduce_max(*(-v for v in values))]:
        raise UserError(
            f"The processes of this run differ in {what}. Give every node the same command, the "
            "same text, and an output_dir that all of them share."
        )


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
