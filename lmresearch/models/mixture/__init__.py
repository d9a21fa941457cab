"""Mixtures of finished runs."""

from lmresearch.models.mixture.estimator import Mixture

__all__ = ["Mixture"]
