"""Muon's orthogonalisation (Jordan et al. 2024)."""

import torch
from torch import Tensor

from lmresearch.support.lists import grouped

COEFFICIENTS = 3.4445, -4.7750, 2.0315


def orthogonalised_stacks(
    stacks: list[Tensor], iterations: int, dtype: torch.dtype
) -> list[Tensor]:
    """`orthogonalised` for each of several (count, height, width), computed in `dtype`."""
    if stacks[0].is_cpu:
        return [orthogonalised(x.to(dtype), iterations).to(x.dtype) for x in stacks]
    return in_few_batches(stacks, iterations, dtype)


def in_few_batches(stacks: list[Tensor], iterations: int, dtype: torch.dtype) -> list[Tensor]:
    """For a GPU, where a launch costs more than some padding. Columns of zeros change nothing."""
    results = [torch.empty_like(x) for x in stacks]
    wide = [
        (x.mT, result.mT) if x.shape[1] > x.shape[2] else (x, result)
        for x, result in zip(stacks, results, strict=True)
    ]
    for pairs in grouped(wide, lambda pair: pair[0].shape[1]):
        height = pairs[0][0].shape[1]
        counts, width = [len(x) for x, _ in pairs], max(x.shape[2] for x, _ in pairs)
        batch = stacks[0].new_zeros((sum(counts), height, width), dtype=dtype)
        for part, (x, _) in zip(batch.split(counts), pairs, strict=True):
            part[:, :, : x.shape[2]].copy_(x)
        parts = orthogonalised(batch, iterations).split(counts)
        for part, (_, result) in zip(parts, pairs, strict=True):
            result.copy_(part[:, :, : result.shape[2]])
    return results


def orthogonalised(x: Tensor, iterations: int) -> Tensor:
    """Bring the singular values of each matrix in (count, height, width) near 1.

    An iteration multiplies x by a polynomial of its Gram matrix. For an oblong x, it is cheaper to
    gather several iterations' factors on the small Gram matrix, and to apply them at once.
    """
    tall, (short, long) = x.shape[1] > x.shape[2], sorted(x.shape[1:])
    # Rounding gives the Gram matrix negative eigenvalues, which each iteration multiplies by 12.
    at_once = 1 if long < 2 * short else 5 if x.dtype == torch.float32 else 2
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for done in range(0, iterations, at_once):
        gram = x.mT @ x if tall else x @ x.mT
        total = factor = _polynomial(gram)
        for _ in range(min(at_once, iterations - done) - 1):
            gram = factor @ gram @ factor
            factor = _polynomial(gram)
            total = total @ factor if tall else factor @ total
        x = x @ total if tall else total @ x
    return x


def _polynomial(gram: Tensor) -> Tensor:
    a, b, c = COEFFICIENTS
    factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal(dim1=1, dim2=2).add_(a)
    return factor
