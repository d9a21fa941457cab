"""Language models. Only `lmresearch.models.neural` imports torch."""

from lmresearch.models.base import LanguageModel

__all__ = ["LanguageModel"]
