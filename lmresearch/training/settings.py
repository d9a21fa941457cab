"""The `trainer` group, and the budget and schedule that follow from it."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from lmresearch.support.settings import Count, Device, Positive, Rate, Share

ByBytes = Annotated[list[tuple[Count, Rate]], Meta(min_length=1)]


def interpolated(points: ByBytes, train_bytes: int) -> float:
    """The value at a size of training text, between [bytes, value] points on a log scale."""
    sizes, values = zip(*sorted(points), strict=True)
    value = np.interp(math.log(train_bytes), np.log(sizes), values)
    return float(f"{value:.2g}")


@dataclass(kw_only=True)
class TrainerSettings:
    """`configs/trainer/default.yaml` says what each one does.

    A stored run that lacks a setting resumes with its default here, which must change nothing.
    """

    device: Device
    precision: Literal["auto", "fp32", "bf16"]
    compile: bool = False
    tokens_on_device: bool = False
    jobs_per_device: Count = 1
    max_steps: Count | None = None
    max_epochs: Positive | None = None
    max_seconds: Positive | None = None
    default_epochs: Positive
    default_max_steps: Count
    batch_size: Count
    sequence_length: Count
    carry_steps: Count | None = None
    micro_batches: Count = 1
    dropout_by_bytes: ByBytes
    clip_norm: Positive | None
    schedule: Literal["constant", "linear", "cosine", "plateau"]
    warm_up: Rate
    decay: Share
    final_lr_scale: Share = 0.0
    plateau_factor: Share
    average_decay: Rate = 0.0
    unigram_bias: bool
    validate_every_steps: Count | Literal["auto", "epoch"]
    validation_tokens: Count | None  # None is settled by the cost of scoring
    patience: Count | None
    log_every_steps: Count = 10
    checkpoint_every_steps: Count | None = None

    def unused(self) -> dict[str, str]:
        """The settings that have no effect, each with the choice that makes it so."""
        unused, schedule = {}, f"trainer.schedule={self.schedule}"
        if self.schedule != "plateau":
            unused["plateau_factor"] = schedule
        if self.schedule in ("constant", "plateau"):
            unused |= dict.fromkeys(["decay", "final_lr_scale"], schedule)
        elif not self.decay:
            unused["final_lr_scale"] = "trainer.decay=0"
        if self.max_steps or self.max_epochs or self.max_seconds:
            unused |= dict.fromkeys(["default_epochs", "default_max_steps"], "a given budget")
        return unused

    def step_budget(self, steps_per_epoch: int) -> float:
        """Infinite if only time limits the run."""
        if not (self.max_steps or self.max_epochs or self.max_seconds):
            return min(math.ceil(self.default_epochs * steps_per_epoch), self.default_max_steps)
        by_epochs = math.ceil(self.max_epochs * steps_per_epoch) if self.max_epochs else math.inf
        return min(self.max_steps or math.inf, by_epochs)

    def lr_scale(self, done: float, after_step: float) -> float:
        """The schedule, at the shares of the budget spent before and after a step."""
        rise = min(1, after_step / self.warm_up) if self.warm_up else 1
        if self.schedule in ("constant", "plateau") or not self.decay:
            return rise
        left = min(1, max(0, 1 - done) / self.decay)
        fall = left if self.schedule == "linear" else (1 - math.cos(math.pi * left)) / 2
        return rise * (self.final_lr_scale + (1 - self.final_lr_scale) * fall)
