"""A paired bootstrap over blocks of held-out text, widened by the spread between seeds."""

from functools import cache

import numpy as np

RESAMPLES = 2000
TAIL = 0.025  # on each side of a 95% interval


def resampled(block_bits: np.ndarray, side: int) -> np.ndarray:
    """The total bits of (seeds, blocks) in each resample.

    All rows draw the same blocks, which pairs them. The two sides of a comparison draw their
    seeds apart, since seed 1 of one model has nothing to do with seed 1 of another.
    """
    totals = _draws(block_bits.shape[1]) @ block_bits.T  # (resamples, seeds)
    mean, seeds = totals.mean(1), len(block_bits)
    if seeds == 1:
        return mean
    # Resampling a few seeds would understate how little they tell. Student's t does not.
    standard_error = block_bits.sum(1).std(ddof=1) / np.sqrt(seeds)
    return mean + standard_error * np.random.default_rng(1 + side).standard_t(seeds - 1, RESAMPLES)


def interval(differences: np.ndarray) -> tuple[float, float]:
    ordered, cut = np.sort(differences), int(TAIL * len(differences))
    return float(ordered[cut]), float(ordered[-cut - 1])


@cache
def _draws(size: int) -> np.ndarray:
    """How often each of `size` things is drawn, in each resample."""
    random = np.random.default_rng(0)
    return random.multinomial(size, np.full(size, 1 / size), RESAMPLES).astype(np.float64)
