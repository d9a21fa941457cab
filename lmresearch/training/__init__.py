"""One trainer for every neural body."""

from lmresearch.training.embeddings import Embedding, SkipGram
from lmresearch.training.estimator import NeuralEstimator
from lmresearch.training.optimizers import SGD, AdamW, Muon, Optimizer
from lmresearch.training.pretrained import Pretrained
from lmresearch.training.settings import TrainerSettings
from lmresearch.training.trainer import Trainer

__all__ = [
    "SGD",
    "AdamW",
    "Embedding",
    "Muon",
    "NeuralEstimator",
    "Optimizer",
    "Pretrained",
    "SkipGram",
    "Trainer",
    "TrainerSettings",
]
