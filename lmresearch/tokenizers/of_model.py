"""A pretrained model's own tokenizer, which reads a text whole, as it did in training."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from lmresearch.corpus import Block, Text
from lmresearch.support.errors import UserError
from lmresearch.support.hub import ModelFiles
from lmresearch.support.strings import Strings
from lmresearch.tokenizers.base import MAX_VOCABULARY, NEWLINE, Encoding, Ids
from lmresearch.tokenizers.pretrained import Pretrained, dropped_from


class ModelTokenizer(Pretrained):
    """It has exactly the model's ids. A token may hold newlines, as before an indented line.

    `<eos>` is the lone newline or, in a model that knows none, its end-of-text marker.
    """

    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name, self._files = name, ModelFiles(name, revision)

    @cached_property
    def _source(self) -> Any:
        return self._files.tokenizer()

    def definition(self) -> bytes:
        return self._source.backend_tokenizer.to_str().encode()

    def _model_ids(self) -> list[int]:
        """How many ids the model has, and its end-of-text marker or -1."""
        size, marker = self._files.config().get_text_config().vocab_size, self._source.eos_token_id
        return [size, -1 if marker is None else marker]

    def fingerprint(self) -> str:
        return f"{super().fingerprint()} {self._model_ids()}"

    def fit(self, text: Text) -> None:
        layout = np.array([*self._model_ids(), True])
        self.restore({"json": np.frombuffer(self.definition(), np.uint8), "layout": layout})

    def state(self) -> dict[str, np.ndarray]:
        layout = [self._size, self._end_marker, self._spans_lines]
        return super().state() | {"layout": np.array(layout, np.int64)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._size, self._end_marker, self._spans_lines = state["layout"].tolist()
        super().restore(state)

    def _choose_tokens(self, spellings: list[bytes]) -> None:
        added = {token["id"] for token in self.huggingface()["added_tokens"] if token["special"]}
        if not 0 < self._size <= MAX_VOCABULARY or {*range(self._size, len(spellings))} - added:
            raise UserError(f"The tokenizer of {self.name} has ids that its model lacks.")
        # A model may have further ids, only to round its size. They spell nothing.
        spellings = (spellings + [b""] * (self._size - len(spellings)))[: self._size]
        # Two ids may spell a newline, one of them as a fallback byte. The usual one comes first.
        candidates = [*self._encode_batch(["\n"])[0], *range(self._size)]
        newline = next((i for i in candidates if spellings[i] == NEWLINE), None)
        self.eos = self._end_marker if newline is None else newline
        self._spans_lines = self._spans_lines and newline is not None
        if not 0 <= self.eos < self._size:
            raise UserError(f"The tokenizer of {self.name} has no token that can end a line.")
        spellings[self.eos] = NEWLINE
        self.tokens = Strings.of(spellings)
        self._newlines = np.array([spelling.count(NEWLINE) for spelling in spellings])

    @property
    def linewise(self) -> ModelTokenizer:
        other = copy.copy(self)
        other._spans_lines = False
        return other

    def line_ends(self, ids: np.ndarray) -> np.ndarray:
        return np.repeat(np.arange(len(ids)), self._newlines[ids])

    def analyse(self, block: Block) -> Encoding:
        if self._spans_lines and (text := block.data.tobytes().decode()):
            ids = np.array(self._encode_batch([text])[0], np.int32)
            lines, decoded = text.split("\n"), self.decode(ids).split("\n")
            ends = [*self.line_ends(ids).tolist(), len(ids) - 1]
            if len(ids) and len(lines) == len(decoded) == len(ends):  # no newline was lost
                read = [*zip(ends, decoded, lines, strict=True)]
                return Encoding(ids, dropped_from(read[:-1] if text.endswith("\n") else read))
        return super().analyse(block)

    def decode(self, ids: Ids) -> str:
        return self._line(np.asarray(ids).tolist()) if self._spans_lines else super().decode(ids)
