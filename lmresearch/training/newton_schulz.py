"""Muon's orthogonalisation (Jordan et al. 2024)."""

import torch
from torch import Tensor

COEFFICIENTS = 3.4445, -4.7750, 2.0315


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
