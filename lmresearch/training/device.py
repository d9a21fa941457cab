"""Which device and precision a run gets."""

import os
from typing import Any

import torch

from lmresearch.models.neural.fast.products import has_native_bf16
from lmresearch.support.errors import UserError
from lmresearch.support.machine import cpu_name, peak_memory_bytes, process_count


def choose_device(name: str) -> torch.device:
    """Plain `cuda` is the current GPU, which a sweep or torchrun may have chosen."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and process_count() > 1:
        if name != "cuda":
            raise UserError("Under torchrun, choose the GPUs with CUDA_VISIBLE_DEVICES.")
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        reason = f"torch sees only {count}" if count else _why_no_gpu()
        raise UserError(f"There is no device {name}: {reason}. Ask for cpu or auto.")
    return torch.device("cuda", torch.cuda.current_device()) if name == "cuda" else device


def device_fields(asked: str) -> dict[str, Any]:
    """For a result's `environment`."""
    device = choose_device(asked)
    why_cpu = "it was asked for" if asked == "cpu" else _why_no_gpu()
    return {
        "torch": str(torch.__version__),
        "device": device.type,
        "device_name": torch.cuda.get_device_name(device) if device.type == "cuda" else cpu_name(),
        "threads": torch.get_num_threads(),
        "why_cpu": why_cpu if device.type == "cpu" else None,
    }


def _why_no_gpu() -> str:
    if not (torch.version.cuda or torch.version.hip):
        return f"torch {torch.__version__} is a build without CUDA"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    if "SLURM_JOB_ID" in os.environ and not {"SLURM_JOB_GPUS", "SLURM_STEP_GPUS"} & {*os.environ}:
        return "this Slurm job has no GPU (hydra.launcher.gpus_per_node=1 asks for one)"
    return f"torch {torch.__version__} finds no GPU, or no driver recent enough"


def choose_precision(name: str, device: torch.device) -> str:
    """bf16 only where it is native: emulated, it is far slower than fp32."""
    return name if name != "auto" else "bf16" if has_native_bf16(device) else "fp32"


def peak_memory_gb(device: torch.device) -> float:
    """Of the GPU's tensors or, on the CPU, of the whole process."""
    on_gpu = device.type == "cuda"
    return (torch.cuda.max_memory_allocated(device) if on_gpu else peak_memory_bytes()) / 1e9
