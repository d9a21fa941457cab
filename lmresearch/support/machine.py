"""The cores and memory at hand, and an ordered map over threads."""

import ctypes
import os
import platform
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path
lazy import resource

lazy from threadpoolctl import ThreadpoolController

from lmresearch.support.errors import UserError

MAX_THREADS = 16  # beyond this the threads only queue for the interpreter


def thread_count() -> int:
    """Launchers share out the cores through OMP_NUM_THREADS.

    torchrun sets it to 1 unasked, yet one of its processes tokenizes while the others wait.
    """
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and not (limit == "1" and process_count() > 1):
        return max(1, int(limit))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def process_count() -> int:
    """How many processes torchrun has started for this run."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def process_rank() -> int:
    return int(os.environ["RANK"]) if process_count() > 1 else 0


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, on threads, and only a few items ahead of the consumer."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2 or (threads := min(thread_count(), MAX_THREADS)) == 1:
        yield from map(function, chain(first, items))
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in chain(first, items):
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def on_own_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """`parallel_map` for small matrix products, for which NumPy's own threads do not pay."""
    with one_blas_thread():
        return [*parallel_map(function, items)]


def one_blas_thread() -> AbstractContextManager:
    """Inside this block, NumPy's matrix products stay on the thread that calls them."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def memory_bytes() -> float:
    """The least of the machine's memory, its container's or job's, and the process's limit."""
    limits = [float("inf")]
    with suppress(AttributeError, ImportError):  # Windows has neither call
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in [*limits, *cgroup_limits()] if limit > 0)


@cache
def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """Of this process's control groups and of their ancestors, where Slurm sets its limit."""
    limits, mounts = [], root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1 or 2
            own = Path(group.lstrip("/"))
            for folder in own, *own.parents:
                with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                    limits.append(int((mounts / controllers / folder / name).read_text()))
    return limits


def peak_memory_bytes() -> float:
    with suppress(ImportError):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024
    return float("nan")


def require_memory(needed: float, job: str, remedy: str) -> None:
    if needed > memory_bytes():
        raise UserError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and there is "
            f"{memory_bytes() / 1e9:,.1f} GB. {remedy}"
        )


def cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


def keep_freed_memory() -> None:
    """Stop glibc from returning temporary arrays to the system, only to fault them in again."""
    trim_threshold, mmap_threshold = -1, -3
    _call_glibc("mallopt", trim_threshold, 1 << 27)
    _call_glibc("mallopt", mmap_threshold, 1 << 25)


def return_freed_memory() -> None:
    """Give back what glibc has kept so far, as after threads have worked through a large text."""
    _call_glibc("malloc_trim", 0)


def _call_glibc(function: str, *arguments: int) -> None:
    """Under any other C library, nothing happens."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), function):
        getattr(libc, function)(*arguments)
