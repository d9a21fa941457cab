"""Penalties and scalars that any layer may report while the trainer computes a loss."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from torch import Tensor

from lmresearch.support.errors import UserError


@dataclass
class Reports:
    penalties: list[Tensor] = field(default_factory=list)
    scalars: dict[str, list[Tensor | float]] = field(default_factory=dict)


_reports: ContextVar[Reports | None] = ContextVar("reports", default=None)


def add_penalty(name: str, nats_per_token: Tensor) -> None:
    """Add a scalar to the mean training loss, and log it. Outside training this does nothing."""
    if reports := _reports.get():
        reports.penalties.append(nats_per_token)
        log_scalar(name, nats_per_token)


def log_scalar(name: str, value: Tensor | float) -> None:
    """Show `model/NAME` in TensorBoard: the mean of the values reported during a step."""
    if reports := _reports.get():
        if isinstance(value, Tensor) and value.numel() != 1:
            raise UserError(
                f"{name} must be one number, not of shape {(*value.shape,)}. Take its mean."
            )
        plain = value.detach() if isinstance(value, Tensor) else value
        reports.scalars.setdefault(name, []).append(plain)


@contextmanager
def collecting(reports: Reports) -> Iterator[None]:
    token = _reports.set(reports)
    try:
        yield
    finally:
        _reports.reset(token)
