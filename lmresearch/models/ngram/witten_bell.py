"""Witten-Bell smoothing. Every run's residual code uses it, so it is apart from the others."""

from dataclasses import dataclass

from lmresearch.models.ngram.estimation import Estimate, Level, Smoother


@dataclass
class WittenBell(Smoother):
    """Reserve for new words as much as the history has distinct continuations."""

    def estimate(self, level: Level) -> Estimate:
        total = level.history_count + level.continuations
        return Estimate(level.count / total[level.history], reserved=level.continuations / total)
