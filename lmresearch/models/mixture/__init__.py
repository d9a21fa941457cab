"""Mixtures of runs: under fixed weights, with caches under a gate, and chosen to fit a budget."""

from lmresearch.models.mixture.auto import Auto
from lmresearch.models.mixture.estimator import Mixture

__all__ = ["Auto", "Mixture"]
