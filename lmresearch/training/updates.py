"""Update rules with the interface of `torch.optim`, which can leave a table's unused rows alone.

They do not subclass `torch.optim.Optimizer`, which spends seconds on importing the compiler.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from lmresearch.models.neural.fast.foreach import add_all, lerp_all, multiply_all
from lmresearch.support.lists import grouped
from lmresearch.training.gradients import TouchedRows
from lmresearch.training.newton_schulz import orthogonalised_stacks

Group = dict[str, Any]
Moments = dict[str, Tensor]
EPSILON = 1e-8


class UpdateRule(ABC):
    """Of each of `tables`, a step changes only the rows whose gradient is not zero."""

    def __init__(
        self, groups: list[Group], tables: Collection[Tensor] = (), **defaults: Any
    ) -> None:
        self.param_groups, self.tables = [defaults | group for group in groups], {*tables}
        self.state: dict[Tensor, Moments] = {}

    @abstractmethod
    def initial_state(self, weight: Tensor, group: Group) -> Moments: ...

    @abstractmethod
    def update(
        self, group: Group, weights: list[Tensor], grads: list[Tensor], states: list[Moments]
    ) -> None:
        """Change the weights and their states in place."""

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            updates, copied_rows = [], []
            for weight in group["params"]:
                if (grad := weight.grad) is None:
                    continue
                if weight not in self.state:
                    self.state[weight] = self.initial_state(weight, group)
                state = self.state[weight]
                if weight in self.tables:
                    copied_rows.append(rows := TouchedRows(grad))
                    state = {name: rows.take(x) if x.ndim else x for name, x in state.items()}
                    weight, grad = rows.take(weight), rows.grad
                updates.append((weight, grad, state))
            if updates:
                self.update(group, *map(list, zip(*updates, strict=True)))
            for rows in copied_rows:
                rows.put_back()

    def state_dict(self) -> dict[str, Any]:
        weights = [weight for group in self.param_groups for weight in group["params"]]
        state = {i: self.state[w] for i, w in enumerate(weights) if w in self.state}
        return {"state": state, "param_groups": [g | {"params": []} for g in self.param_groups]}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        """The groups are left as they are, since they follow from the job's settings."""
        members = [(weight, group) for group in self.param_groups for weight in group["params"]]
        for i, state in stored["state"].items():
            weight, group = members[i]
            fresh = self.initial_state(weight, group)  # a fork may have turned momentum on
            self.state[weight] = {k: state.get(k, x).to(weight.device) for k, x in fresh.items()}


class SGDUpdate(UpdateRule):
    def initial_state(self, weight: Tensor, group: Group) -> Moments:
        return {"momentum_buffer": torch.zeros_like(weight)} if group["momentum"] else {}

    def update(
        self, group: Group, weights: list[Tensor], grads: list[Tensor], states: list[Moments]
    ) -> None:
        if group["weight_decay"]:
            add_all(grads, weights, group["weight_decay"])
        if group["momentum"]:
            velocities = [state["momentum_buffer"] for state in states]
            multiply_all(velocities, group["momentum"])
            add_all(velocities, grads, 1)
            grads = velocities
        add_all(weights, grads, -group["lr"])


class AdamWUpdate(UpdateRule):
    def initial_state(self, weight: Tensor, group: Group) -> Moments:
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        return moments | {"step": weight.new_zeros(())}

    def update(
        self, group: Group, weights: list[Tensor], grads: list[Tensor], states: list[Moments]
    ) -> None:
        adam(
            weights,
            grads,
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            lr=group["lr"],
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            eps=EPSILON,
            weight_decay=group["weight_decay"],
            decoupled_weight_decay=True,
            amsgrad=False,
            maximize=False,
            fused=True,
        )


class RowRMSpropUpdate(UpdateRule):
    """RMSprop with one mean square for each row, and AdamW's bias correction and weight decay.

    A rare word's momentum would be stale by its next step, so there is none.
    """

    def initial_state(self, weight: Tensor, group: Group) -> Moments:
        per_row = {name: weight.new_zeros(len(weight), 1) for name in ("mean_square", "last_step")}
        return per_row | {"step": weight.new_zeros(())}

    def update(
        self, group: Group, weights: list[Tensor], grads: list[Tensor], states: list[Moments]
    ) -> None:
        lr, beta = group["lr"], group["beta"]
        for weight, grad, state in zip(weights, grads, states, strict=True):
            step = state["step"].add_(1)
            elapsed = step - state["last_step"]  # both decays catch up on the steps between
            state["last_step"].copy_(step)
            mean_square = state["mean_square"].mul_(beta**elapsed)
            mean_square.add_(grad.square().mean(1, keepdim=True), alpha=1 - beta)
            weight.mul_((1 - lr * group["weight_decay"]) ** elapsed)
            weight.addcdiv_(grad, (mean_square / (1 - beta**step)).sqrt() + EPSILON, value=-lr)


class MuonUpdate(UpdateRule):
    """Unlike PyTorch's, it batches matrices of one shape, and uses bf16 only if the run does."""

    def __init__(self, groups: list[Group], dtype: torch.dtype, **defaults: Any) -> None:
        super().__init__(groups, **defaults)
        self.dtype = dtype

    def initial_state(self, weight: Tensor, group: Group) -> Moments:
        return {"momentum": torch.zeros_like(weight)}

    def update(
        self, group: Group, weights: list[Tensor], grads: list[Tensor], states: list[Moments]
    ) -> None:
        lr, momentum = group["lr"], group["momentum"]
        velocities = [state["momentum"] for state in states]
        lerp_all(velocities, grads, 1 - momentum)
        lerp_all(grads, velocities, momentum)  # Nesterov
        if group["weight_decay"]:
            multiply_all(weights, 1 - lr * group["weight_decay"])
        by_shape = grouped(range(len(weights)), lambda i: weights[i].shape)
        stacks = [torch.stack([grads[i] for i in indices]) for indices in by_shape]
        steps = orthogonalised_stacks(stacks, group["iterations"], self.dtype)
        for indices, step in zip(by_shape, steps, strict=True):
            alike, (height, width) = [weights[i] for i in indices], step.shape[1:]
            add_all(alike, step.unbind(), -lr * max(1, height / width) ** 0.5)
