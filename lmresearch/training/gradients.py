"""Gradients, dense or sparse by rows: clipping them, and finding the rows that they touch."""

import torch
from torch import Tensor

from lmresearch.models.neural.fast.foreach import multiply_all


def clip(parameters: list[Tensor], limit: float | None) -> Tensor:
    """Scale the gradients down to a joint norm of `limit`; return the norm they had."""
    gradients = []
    for parameter in parameters:
        if parameter.grad is not None and parameter.grad.is_sparse:
            parameter.grad = parameter.grad.coalesce()
            gradients.append(parameter.grad.values())
        elif parameter.grad is not None:
            gradients.append(parameter.grad)
    norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
    if limit and not (norm.is_cpu and norm <= limit):
        multiply_all(gradients, (limit / (norm + 1e-6)).clamp(max=1))
    return norm


class TouchedRows:
    """Copies of the rows whose gradient is not zero, to be changed and then put back.

    Counting those rows would make the host wait for a GPU, so there all rows are copied.
    """

    def __init__(self, grad: Tensor) -> None:
        self.copies: list[tuple[Tensor, Tensor]] = []
        self.indices: Tensor | None = None
        if grad.is_sparse:
            grad = grad.coalesce()
            self.indices, grad = grad.indices()[0], grad.values()
        self.grad, self.is_touched = grad, grad.abs().amax(1) != 0
        if grad.is_cpu and not (self.indices is not None and self.is_touched.all()):
            kept = self.is_touched.nonzero()[:, 0]
            self.indices = kept if self.indices is None else self.indices[kept]
            self.grad = grad.index_select(0, kept)

    def take(self, table: Tensor) -> Tensor:
        rows = table.clone() if self.indices is None else table.index_select(0, self.indices)
        self.copies.append((table, rows))
        return rows

    def put_back(self) -> None:
        for table, rows in self.copies:
            if self.indices is None:
                torch.where(self.is_touched[:, None], rows, table, out=table)
            else:
                table.index_copy_(0, self.indices, rows)
