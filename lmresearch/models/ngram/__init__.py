"""Count models: one counter and one query engine, with each smoother a formula between them."""

from lmresearch.models.ngram.arpa import Arpa
from lmresearch.models.ngram.estimation import Estimate, Evidence, Level, NGram, Smoother
from lmresearch.models.ngram.model import NGramModel
from lmresearch.models.ngram.smoothing import (
    MLE,
    AbsoluteDiscounting,
    AddK,
    Interpolation,
    JelinekMercer,
    Katz,
    KneserNey,
    ModifiedKneserNey,
    WittenBell,
)

__all__ = [
    "MLE",
    "AbsoluteDiscounting",
    "AddK",
    "Arpa",
    "Estimate",
    "Evidence",
    "Interpolation",
    "JelinekMercer",
    "Katz",
    "KneserNey",
    "Level",
    "ModifiedKneserNey",
    "NGram",
    "NGramModel",
    "Smoother",
    "WittenBell",
]
