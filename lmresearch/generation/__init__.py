"""Using a model: scoring lines, sampling, completing, filling a gap and correcting."""

from lmresearch.generation.completion import complete
from lmresearch.generation.editing import cloze, correct
from lmresearch.generation.sampling import sample
from lmresearch.generation.scoring import Scorer

__all__ = ["Scorer", "cloze", "complete", "correct", "sample"]
