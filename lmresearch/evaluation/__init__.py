"""One evaluator for every model, and the residual code that makes tokenizers comparable."""

from lmresearch.evaluation.evaluator import HeldOut, Score
from lmresearch.evaluation.residual import Residual

__all__ = ["HeldOut", "Residual", "Score"]
