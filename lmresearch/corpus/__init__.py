"""Reading text and splitting it into training, validation and test parts."""

from lmresearch.corpus.named import Download, Pydocs
from lmresearch.corpus.source import Corpus, Source
from lmresearch.corpus.text import Block, Text
from lmresearch.corpus.user import UserText

__all__ = ["Block", "Corpus", "Download", "Pydocs", "Source", "Text", "UserText"]
