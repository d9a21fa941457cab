"""Which device and precision a run gets."""

import os

import torch

from lmresearch.models.neural.fast.products import has_native_bf16
from lmresearch.support.errors import UserError
from lmresearch.support.machine import cpu_name, peak_memory_bytes, process_count


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and process_count() > 1:
        if name != "cuda":
            raise UserError("Under torchrun, choose the GPUs with CUDA_VISIBLE_DEVICES.")
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        reason = f"sees {count or 'no'} GPU" if torch.version.cuda else "is a build without CUDA"
        raise UserError(
            f"trainer.device={name}, but torch {torch.__version__} {reason}. "
            "Use trainer.device=cpu, or leave it at auto."
        )
    return device


def choose_precision(name: str, device: torch.device) -> str:
    """bf16 only where it is native: emulated, it is far slower than fp32."""
    return name if name != "auto" else "bf16" if has_native_bf16(device) else "fp32"


def peak_memory_gb(device: torch.device) -> float:
    """Of the GPU's tensors or, on the CPU, of the whole process."""
    on_gpu = device.type == "cuda"
    return (torch.cuda.max_memory_allocated(device) if on_gpu else peak_memory_bytes()) / 1e9


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else cpu_name()
