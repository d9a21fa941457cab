"""A paired bootstrap over seeds and blocks of held-out text."""

from functools import cache

import numpy as np

RESAMPLES = 2000
TAIL = 0.025  # on each side of a 95% interval


def resampled(block_bits: np.ndarray, side: int) -> np.ndarray:
    """The total bits of (seeds, blocks) in each resample.

    All rows draw the same blocks, which pairs them. The two sides of a comparison draw their
    seeds apart, since seed 1 of one model has nothing to do with seed 1 of another.
    """
    totals = _draws(block_bits.shape[1], 0) @ block_bits.T  # (resamples, seeds)
    mean, seeds = totals.mean(1), len(block_bits)
    if seeds == 1:
        return mean
    drawn = (totals * _draws(seeds, 1 + side)).mean(1)
    # Resampling a few seeds understates their variance by (n - 1) / n.
    return mean + (drawn - mean) * np.sqrt(seeds / (seeds - 1))


def interval(differences: np.ndarray) -> tuple[float, float]:
    ordered, cut = np.sort(differences), int(TAIL * len(differences))
    return float(ordered[cut]), float(ordered[-cut - 1])


@cache
def _draws(size: int, seed: int) -> np.ndarray:
    """How often each of `size` things is drawn, in each resample."""
    random = np.random.default_rng(seed)
    return random.multinomial(size, np.full(size, 1 / size), RESAMPLES).astype(np.float64)
