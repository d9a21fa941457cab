"""Text to token ids and back."""

from lmresearch.support.strings import Strings
from lmresearch.tokenizers.base import Dropped, Encoding, Tokenizer
from lmresearch.tokenizers.bpe import BPE
from lmresearch.tokenizers.char import Char
from lmresearch.tokenizers.of_model import ModelTokenizer
from lmresearch.tokenizers.pretrained import Pretrained
from lmresearch.tokenizers.word import Word

__all__ = [
    "BPE",
    "Char",
    "Dropped",
    "Encoding",
    "ModelTokenizer",
    "Pretrained",
    "Strings",
    "Tokenizer",
    "Word",
]
