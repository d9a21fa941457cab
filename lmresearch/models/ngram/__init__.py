"""Count models: one counter and one query engine, with each smoother a formula between them."""

lazy from lmresearch.models.ngram.arpa import Arpa
lazy from lmresearch.models.ngram.estimation import Estimate, Evidence, Level, Smoother
lazy from lmresearch.models.ngram.estimator import NGram
lazy from lmresearch.models.ngram.model import NGramModel
lazy from lmresearch.models.ngram.smoothing import (
    MLE,
    AbsoluteDiscounting,
    AddK,
    AddOne,
    Interpolation,
    JelinekMercer,
    Katz,
    KneserNey,
    ModifiedKneserNey,
)
lazy from lmresearch.models.ngram.witten_bell import WittenBell

__all__ = [
    "MLE",
    "AbsoluteDiscounting",
    "AddK",
    "AddOne",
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
