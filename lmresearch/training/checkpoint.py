"""All that a run needs to go on exactly where it stopped, in one file."""

import copy
import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lmresearch.models.neural import Network, State
from lmresearch.models.neural.storage import load_tensors, save_tensors
from lmresearch.support.errors import UserError
from lmresearch.support.files import CHECKPOINT
from lmresearch.support.machine import process_count, process_rank
from lmresearch.training import distributed
from lmresearch.training.optimizer_state import changes, pack, unpack
from lmresearch.training.optimizers import Built


@dataclass
class Progress:
    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    startup_seconds: float = 0.0  # of `seconds`, up to the end of the first step
    validation_seconds: float = 0.0
    plateau_scale: float = 1.0
    validated_step: int = 0
    validated_share: float = 0.0
    best_step: int = 0
    best_bits: float = math.inf
    misses: int = 0  # validations since the best
    logged_tokens: int = 0
    logged_seconds: float = 0.0


def read_checkpoint(folder: Path) -> tuple[dict[str, Tensor], Progress, list[Any] | None]:
    """The tensors, the progress and, after format 1, each optimizer's packed state."""
    try:
        tensors, text = load_tensors(folder / CHECKPOINT)
    except ValueError as error:
        raise UserError(
            f"Cannot resume from {folder / CHECKPOINT} ({error}). Delete it to start again."
        ) from error
    optimizers = (notes := json.loads(text)).pop("optimizers", None)
    return tensors, Progress(**notes), optimizers


def write_checkpoint(
    folder: Path, tensors: dict[str, Tensor], progress: Progress, optimizers: list[Any] | None
) -> None:
    notes = asdict(progress) | {"optimizers": optimizers}
    save_tensors(folder / CHECKPOINT, tensors, json.dumps(notes))


@dataclass
class TrainingState:
    network: Network
    averaged: Network  # the network itself, unless weights are averaged
    optimizers: list[Built]
    nats: Tensor  # summed since the last log
    micro_batches: int
    progress: Progress = field(default_factory=Progress)
    carried: dict[int, State] = field(default_factory=dict)  # by part of the batch
    best: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        groups = [optimizer.state_dict()["param_groups"] for optimizer in self.optimizers]
        self._initial_groups = copy.deepcopy(groups)

    def save(self, folder: Path) -> None:
        """Every process calls this, and the first one writes."""
        own = {"nats": self.nats, "cpu": torch.get_rng_state()}
        if self.network.device.type == "cuda":
            own["cuda"] = torch.cuda.get_rng_state(self.network.device)
        parts = {f"process/{process_rank()}": own}
        for i, hidden in self.carried.items():
            copies = {str(j): part.clone() for j, part in enumerate(hidden)}
            parts[f"{self._carried_prefix}{i}"] = copies
        parts = distributed.from_all(parts)
        if process_rank():
            return
        parts |= {"weights": self.network.weights(), "best": self.best}
        if self.averaged is not self.network:
            parts["averaged"] = self.averaged.weights()
        packed, parts["optimizers"] = [], {}
        for optimizer, initial in zip(self.optimizers, self._initial_groups, strict=True):
            state = optimizer.state_dict()
            state["param_groups"] = [*map(changes, state["param_groups"], initial, strict=True)]
            packed.append(pack(state, parts["optimizers"]))
        flat = {f"{part}/{k}": v for part, tensors in parts.items() for k, v in tensors.items()}
        write_checkpoint(folder, flat, self.progress, packed)

    def load(self, folder: Path) -> None:
        tensors, self.progress, packed = read_checkpoint(folder)
        device = self.network.device
        parts: dict[str, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            part, _, key = name.rpartition("/")
            parts.setdefault(part, {})[key] = tensor.clone()

        def under(prefix: str) -> dict[int, dict[str, Tensor]]:
            return {
                int(k.removeprefix(prefix)): v for k, v in parts.items() if k.startswith(prefix)
            }

        self.best = parts.get("best", {})
        self.averaged.load_weights(parts.get("averaged", parts["weights"]))
        self.network.load_weights(parts["weights"])
        for i, optimizer in enumerate(self.optimizers):
            state = optimizer.state_dict()
            if packed:
                stored = unpack(packed[i], parts.get("optimizers", {}))
                groups = zip(state["param_groups"], stored["param_groups"], strict=True)
                state = stored | {"param_groups": [fresh | changed for fresh, changed in groups]}
            else:  # format 1 holds only each parameter's tensors
                state["state"] = under(f"optimizer/{i}/")
            optimizer.load_state_dict(state)
        for i, hidden in under(self._carried_prefix).items():
            if i % process_count() == process_rank():
                self.carried[i] = tuple(hidden[str(j)].to(device) for j in range(len(hidden)))
        for rank, own in under("process/").items():
            if rank % process_count() == process_rank():
                self.nats += own["nats"].to(device)
            if rank == process_rank():
                torch.set_rng_state(own["cpu"])
                if device.type == "cuda" and "cuda" in own:
                    torch.cuda.set_rng_state(own["cuda"], device)

    @property
    def _carried_prefix(self) -> str:
        """States fit only a batch that is cut into as many parts."""
        return f"carried/{self.micro_batches * process_count()}/"
