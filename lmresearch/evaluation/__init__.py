"""The evaluator, the table of metrics, and the residual code that makes tokenizers comparable."""

lazy from lmresearch.evaluation.evaluator import HeldOut
lazy from lmresearch.evaluation.metrics import Score
lazy from lmresearch.evaluation.residual import Residual

__all__ = ["HeldOut", "Residual", "Score"]
