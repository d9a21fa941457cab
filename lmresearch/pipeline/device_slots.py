"""Sharing the visible GPUs between the parallel jobs of a sweep."""

import gc
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

from filelock import FileLock, Timeout
lazy import torch

from lmresearch.models.estimator import estimator_class
from lmresearch.support.files import digest
from lmresearch.support.job import Job


@contextmanager
def on_a_free_device(job: Job, locks: Path) -> Iterator[None]:
    """Make a GPU that has room for the job the current one. Waits until there is one.

    The job's settings stay as they are, so the run can be resumed on any machine.
    """
    settings = job["trainer"].settings if "trainer" in job.components else {}
    kind = estimator_class(job["model"])
    has_networks = kind.is_network or kind.has_parts()
    is_free = settings.get("device", "auto") in ("auto", "cuda")
    if not (has_networks and is_free and (count := _gpu_count())):
        yield
        return
    # Jobs that a scheduler has given GPUs of their own must not wait for each other.
    place = digest(
        [platform.node(), *map(os.environ.get, ["CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID"])]
    )
    for slot in cycle(range(count * settings.get("jobs_per_device", 1))):
        lock = FileLock(locks / f"{place[:16]}-{slot}.lock")
        with suppress(Timeout):
            lock.acquire(timeout=0)
            break
        time.sleep(0.02)
    try:
        torch.cuda.set_device(slot % count)
        yield
    finally:
        _free_gpu_memory()  # a worker outlives its job
        lock.release()


def _free_gpu_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def _gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0
