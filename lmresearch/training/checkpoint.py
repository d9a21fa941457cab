"""All that a run needs to go on exactly where it stopped, in one file."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from lmresearch.models.neural import Network, State
from lmresearch.models.neural.model import save_tensors
from lmresearch.support.errors import UserError

CHECKPOINT = "checkpoint.safetensors"


@dataclass
class Progress:
    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    validation_seconds: float = 0.0
    plateau_scale: float = 1.0
    validated_step: int = 0
    validated_share: float = 0.0
    best_step: int = 0
    best_bits: float = math.inf
    misses: int = 0  # validations since the best
    logged_tokens: int = 0
    logged_seconds: float = 0.0


def read_progress(folder: Path) -> Progress:
    try:
        with safetensors.safe_open(folder / CHECKPOINT, "pt") as file:
            return Progress(**json.loads(file.metadata()["progress"]))
    except (safetensors.SafetensorError, ValueError, KeyError) as error:
        raise UserError(
            f"Cannot resume from {folder / CHECKPOINT} ({error}). Delete it to start again."
        ) from error


@dataclass
class TrainingState:
    network: Network
    averaged: Network  # the network itself, unless weights are averaged
    optimizers: list[torch.optim.Optimizer]
    nats: Tensor  # summed since the last log
    progress: Progress = field(default_factory=Progress)
    carried: dict[int, State] = field(default_factory=dict)  # by micro-batch
    best: dict[str, Tensor] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        device = self.network.device
        parts = {
            "weights": self.network.weights(),
            "averaged": {} if self.averaged is self.network else self.averaged.weights(),
            "best": self.best,
            "other": {"nats": self.nats, "cpu": torch.get_rng_state()},
        }
        if device.type == "cuda":
            parts["other"]["cuda"] = torch.cuda.get_rng_state(device)
        for i, state in self.carried.items():
            parts[f"carried/{i}"] = {str(j): part.clone() for j, part in enumerate(state)}
        for i, optimizer in enumerate(self.optimizers):
            for j, values in optimizer.state_dict()["state"].items():
                parts[f"optimizer/{i}/{j}"] = {k: v for k, v in values.items() if v is not None}
        flat = {f"{part}/{k}": v for part, tensors in parts.items() for k, v in tensors.items()}
        save_tensors(folder / CHECKPOINT, flat, progress=json.dumps(asdict(self.progress)))

    def load(self, folder: Path) -> None:
        self.progress = read_progress(folder)
        parts: dict[str, dict[str, Tensor]] = {}
        for name, tensor in safetensors.torch.load_file(folder / CHECKPOINT).items():
            part, _, key = name.rpartition("/")
            parts.setdefault(part, {})[key] = tensor.clone()
        self.network.load_weights(parts["weights"])
        device = self.network.device
        if self.averaged is not self.network:
            self.averaged.load_weights(parts.get("averaged", parts["weights"]))
        self.best, self.nats = parts.get("best", {}), parts["other"]["nats"].to(device)
        torch.set_rng_state(parts["other"]["cpu"])
        if device.type == "cuda" and "cuda" in parts["other"]:
            torch.cuda.set_rng_state(parts["other"]["cuda"], device)

        def under(prefix: str) -> dict[int, dict[str, Tensor]]:
            return {
                int(k.removeprefix(prefix)): v for k, v in parts.items() if k.startswith(prefix)
            }

        for i, state in under("carried/").items():
            self.carried[i] = tuple(state[str(j)].to(device) for j in range(len(state)))
        for i, optimizer in enumerate(self.optimizers):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": under(f"optimizer/{i}/")})
