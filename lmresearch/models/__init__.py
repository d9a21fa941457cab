"""Language models, and how they are fitted. Only `lmresearch.models.neural` imports torch."""

from lmresearch.models.base import LanguageModel
from lmresearch.models.estimator import Estimator, Fitted, Fork, Log, StoredRun, TrainingData
from lmresearch.support.files import load_arrays, save_arrays

__all__ = [
    "Estimator",
    "Fitted",
    "Fork",
    "LanguageModel",
    "Log",
    "StoredRun",
    "TrainingData",
    "load_arrays",
    "save_arrays",
]
