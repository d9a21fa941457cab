"""Changes to torch's global state, each of which is undone at the end of its block."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the generators of the CPU and of `device`, and no others."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def tf32(device: torch.device, allowed: bool) -> Iterator[None]:
    """Whether CUDA may round the inputs of fp32 products to ten bits."""
    if device.type != "cuda":
        yield
        return
    cudnn: Any = torch.backends.cudnn
    backends = torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn

    def choose(precisions: list[str]) -> None:
        # torch has an old flag and a new one. Its compiler reads the old, and fails if they differ.
        backends[0].allow_tf32, cudnn.allow_tf32 = (p == "tf32" for p in precisions[:2])
        for backend, precision in zip(backends, precisions, strict=True):
            backend.fp32_precision = precision

    before = [backend.fp32_precision for backend in backends]
    choose(["tf32" if allowed else "ieee"] * 3)
    try:
        yield
    finally:
        choose(before)


@contextmanager
def without_weights() -> Iterator[None]:
    """Modules that are built in this block have their shapes, and take no memory."""
    with torch.device("meta"), _SkipInitialisation():
        yield


class _SkipInitialisation(TorchFunctionMode):
    """On the meta device it changes nothing, yet it makes torch import its compiler for 2 s."""

    NAMES = "normal_", "uniform_", "kaiming_uniform_", "div_", "exp_", "expm1_", "log_"

    def __torch_function__(
        self, function: Callable, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(function, "__name__", "") in self.NAMES:
            tensor = args[0] if args else kwargs["tensor"]
            if tensor.is_meta:
                return tensor
        return function(*args, **kwargs)
