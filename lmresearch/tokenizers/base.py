"""What every tokenizer provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lmresearch.corpus import Block, Text
from lmresearch.support.errors import UserError
from lmresearch.support.machine import parallel_map
from lmresearch.support.strings import Strings
from lmresearch.tokenizers.alignment import aligned_ends

NEWLINE, UNKNOWN = b"\n", b"<unk>"
EOS_NAME = "<eos>"
MAX_VOCABULARY = 1 << 26

Ids = Sequence[int] | np.ndarray


class Dropped(NamedTuple):
    """Strings that token ids do not convey, which the residual code has to pay for."""

    positions: np.ndarray  # the token that each belongs to
    strings: Strings  # none holds a newline
    contexts: np.ndarray | int = 0  # below 2**31, and derived from the ids alone


class Encoding(NamedTuple):
    ids: np.ndarray  # int32
    dropped: dict[str, Dropped]  # by role; with the ids, enough to rebuild the text


class Tokenizer(ABC):
    """A subclass sets `tokens` in `fit`, and encodes in `analyse`. Newline is always `eos`."""

    tokens: Strings  # each id's bytes
    eos: int = 0
    unk: int | None = None
    unhashed_settings: ClassVar[tuple[str, ...]] = ()  # for which `fingerprint` stands

    @abstractmethod
    def fit(self, text: Text) -> None: ...

    @abstractmethod
    def analyse(self, block: Block) -> Encoding:
        """The block's ids, and all that they leave out. Threads call this side by side."""

    @property
    def vocab_size(self) -> int:
        return len(self.tokens)

    @property
    def id_type(self) -> np.dtype:
        """The smallest that holds every id."""
        return np.min_scalar_type(self.vocab_size - 1)

    def encode(self, text: str) -> list[int]:
        return self.analyse(Block.of(text)).ids.tolist()

    def encode_text(self, text: Text) -> np.ndarray:
        """The ids of a text of any size, as `id_type`."""
        ids = parallel_map(
            lambda block: self.analyse(block).ids.astype(self.id_type), text.blocks()
        )
        return np.concatenate([*ids])

    def token_ends(self, block: Block, ids: np.ndarray) -> np.ndarray:
        """The offset in the block just past each of its tokens."""
        spelled = self.tokens[ids]
        if np.array_equal(spelled.joined(), block.data):
            return np.cumsum(spelled.lengths)
        is_unknown = (ids == self.unk).tolist()
        return np.array(aligned_ends(spelled.tolist(), is_unknown, block.data.tobytes()), np.int64)

    def decode(self, ids: Ids) -> str:
        spelled = self.tokens[np.asarray(ids, np.int64)].joined()
        return spelled.tobytes().decode(errors="replace")

    @cached_property
    def drops_spaces(self) -> bool:
        """Whether the ids leave out the spaces between words."""
        return self.encode("a ") == self.encode("a")

    @property
    def linewise(self) -> Tokenizer:
        """This tokenizer or, if its tokens may span lines, one whose tokens do not."""
        return self

    def line_ends(self, ids: np.ndarray) -> np.ndarray:
        """For each newline of a text, the position of the token that holds it."""
        return np.flatnonzero(ids == self.eos)

    def examples(self) -> dict[str, Strings]:
        """For a role in `Encoding.dropped`, further strings like those that are dropped."""
        return {}

    def fingerprint(self) -> str:
        """A hash of whatever `fit` reads besides the settings and the training text."""
        return ""

    def state(self) -> dict[str, np.ndarray]:
        """What was learnt, as arrays for `restore`."""
        return {"bytes": self.tokens.joined(), "lengths": self.tokens.lengths}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.tokens = Strings.checked(state["bytes"], state["lengths"])

    def huggingface(self) -> dict[str, Any]:
        """The fields of a `tokenizer.json` that gives the same ids."""
        raise UserError(f"{type(self).__name__} tokenizers have no tokenizer.json form.")


def display_name(spelling: bytes) -> str:
    """A token or a word, as a table shows it."""
    return EOS_NAME if spelling == NEWLINE else spelling.decode(errors="backslashreplace")


def require_markers(tokens: Strings) -> None:
    """A stored vocabulary of words or characters is `<eos>`, `<unk>`, then whole characters."""
    tokens.require_utf8()
    if tokens[:2].tolist() != [NEWLINE, UNKNOWN] or not tokens.lengths.all():
        raise ValueError("the vocabulary lacks its markers")


def most_frequent(counts: np.ndarray, min_count: int, room: int | None) -> np.ndarray:
    """The indices that earn a place in a vocabulary. Of equal counts, the first wins."""
    eligible = np.flatnonzero(counts >= min_count)
    chosen = eligible[np.argsort(-counts[eligible], kind="stable")][:room]
    if len(chosen) > MAX_VOCABULARY:
        raise UserError(f"A vocabulary holds {MAX_VOCABULARY:,} at most. Set tokenizer.vocab_size.")
    return chosen
