"""How much of its budget a run has spent, and what follows: its rates, validations and end."""

import math
from dataclasses import dataclass
from functools import cached_property

from lmresearch.training.checkpoint import Progress
from lmresearch.training.settings import TrainerSettings

AUTO_VALIDATIONS = 10
TRAINING_PER_VALIDATION = 8  # the least ratio of their costs, under `validate_every_steps=auto`


@dataclass
class Budget:
    """It ends at a number of steps or of seconds, whichever comes first."""

    settings: TrainerSettings
    steps_per_epoch: int

    @cached_property
    def steps(self) -> float:
        """Infinite if only time limits the run."""
        return self.settings.step_budget(self.steps_per_epoch)

    @property
    def seconds(self) -> float:
        return self.settings.max_seconds or math.inf

    def spent(self, progress: Progress, further_steps: int = 0) -> float:
        """The share of it, by whichever limit is nearer."""
        return max((progress.step + further_steps) / self.steps, progress.seconds / self.seconds)

    def is_over(self, progress: Progress) -> bool:
        out_of_patience = progress.misses >= (self.settings.patience or math.inf)
        return out_of_patience or self.spent(progress) >= 1

    def may_end_next(self, progress: Progress) -> bool:
        """Whether the coming step may be the last, if it takes up to twice the usual time."""
        if not progress.step:
            return self.seconds < math.inf or self.steps <= 1
        seconds_after = progress.seconds * (1 + 2 / progress.step)
        return seconds_after >= self.seconds or progress.step + 1 >= self.steps

    def lr_scale(self, progress: Progress) -> float:
        """For the coming step. Time is counted from the end of the first step.

        That step and all before it may take seconds, which would otherwise use up the warm-up.
        """
        startup = progress.startup_seconds
        by_time = (progress.seconds - startup) / (self.seconds - startup) if progress.step else 0
        before, after = (max((progress.step + i) / self.steps, by_time) for i in (0, 1))
        return self.settings.lr_scale(before, after) * progress.plateau_scale

    def validates_next(self, progress: Progress, targets: int, cost: float) -> bool:
        """Whether a validation is due after the coming step, which has so many `targets`.

        A validation costs as much as a forward pass over `cost` training tokens.
        """
        every, step = self.settings.validate_every_steps, progress.step + 1
        if every != "auto":
            return step % (self.steps_per_epoch if every == "epoch" else every) == 0
        # At each tenth of the budget, unless validating would then take much of the time.
        shares = progress.validated_share, self.spent(progress, further_steps=1)
        before, after = (int(AUTO_VALIDATIONS * share) for share in shares)
        trained_since = (progress.tokens + targets) * (1 - progress.validated_step / step)
        return after > before and trained_since >= TRAINING_PER_VALIDATION * cost
