"""Scoring lines, each as a text of its own."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmresearch.corpus import Block
from lmresearch.evaluation import Residual
from lmresearch.generation.scored import Scored
from lmresearch.generation.words import word_surprisals
from lmresearch.models import LanguageModel
from lmresearch.support.errors import UserError
from lmresearch.tokenizers import Tokenizer

BATCH_CHARACTERS = 1 << 20
WORD_BATCH_CHARACTERS = 1 << 16  # for words, a network holds a vector for each token


@dataclass
class Scorer:
    model: LanguageModel
    tokenizer: Tokenizer
    residual: Residual

    def total_bits(self, lines: Sequence[str]) -> np.ndarray:
        """With the residual bits, so that lines of different words can be compared."""
        scored = (self._score(batch, "") for batch in _batches(lines, BATCH_CHARACTERS))
        return np.concatenate([part.by_line(part.bits + part.residual_bits) for part in scored])

    def score(
        self,
        lines: Iterable[str],
        prompt: str = "",
        explain: bool = False,
        by_token: bool = True,
        words: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """One record for each line. An impossible token has infinite bits."""
        # A prompt of several lines is one context, so each line then needs a pass of its own.
        size = 0 if "\n" in prompt else WORD_BATCH_CHARACTERS if words else BATCH_CHARACTERS
        for batch in _batches(lines, size, extra=len(prompt)):
            scored = self._score(batch, prompt)
            details = {"token_bits": scored.bits.tolist()} if by_token or explain else {}
            if explain:
                tokens = self.tokenizer.tokens[scored.ids].tolist()
                details["pieces"] = [token.decode(errors="backslashreplace") for token in tokens]
                of_model = self.model.explain(scored.ids, scored.is_by_line)
                details |= {key: values.tolist() for key, values in of_model.items()}
                details["token_residual_bits"] = scored.residual_bits.tolist()
            surprisals = iter(word_surprisals(self.model, self.tokenizer, scored) if words else ())
            sums = scored.by_line(scored.bits), scored.by_line(scored.residual_bits)
            columns = (x.tolist() for x in (*sums, scored.sizes, scored.starts, scored.ends))
            for text, bits, residual, size_in_bytes, start, end in zip(
                batch, *columns, strict=True
            ):
                record = {
                    "text": text,
                    "bits": bits,
                    "residual_bits": residual,
                    "total_bits": bits + residual,
                    "bits_per_byte": (bits + residual) / size_in_bytes,
                    "tokens": end - start,
                }
                for key, values in details.items():
                    record[key] = values[start:end]
                if words:
                    record["words"] = next(surprisals)
                yield record

    def _score(self, lines: list[str], prompt: str) -> Scored:
        texts = lines
        if prompt:
            gaps = {first: self._gap(prompt, first) for first in {line[:1] for line in lines}}
            texts = [prompt + gaps[line[:1]] + line for line in lines]
        block = Block.of("\n".join(texts) + "\n")
        encoding = self.tokenizer.analyse(block)
        ids, per_text = encoding.ids, prompt.count("\n") + 1
        ends = np.flatnonzero(ids == self.tokenizer.eos)[per_text - 1 :: per_text] + 1
        if len(ends) != len(lines):
            raise UserError("A line to score cannot have a line end inside it. Split it first.")
        starts = np.append(0, ends[:-1])
        # Scoring starts at the first token that is not the prompt's own.
        shared = np.ones(len(starts), bool)
        for token in self.tokenizer.encode(prompt) if prompt else ():
            shared &= (ids[starts] == token) & (starts < ends - 1)
            starts += shared
        bits = 0.0 - self.model.log2_probabilities(ids, by_line=per_text == 1)
        byte_ends = np.flatnonzero(block.data == ord("\n"))[per_text - 1 :: per_text] + 1
        sizes = np.diff(byte_ends, prepend=0) - len(Block.of(prompt).data)
        residual_bits = self.residual.bits(encoding)
        return Scored(
            block, per_text == 1, ids, bits, residual_bits, starts, ends, byte_ends, sizes
        )

    def _gap(self, prompt: str, first: str) -> str:
        """What goes between a prompt and a line that starts with the character `first`.

        Nothing does, unless the tokenizer drops spaces: then one keeps two words apart.
        """
        if not (self.tokenizer.drops_spaces and prompt[-1].strip() and first.strip()):
            return ""
        encode, tail = self.tokenizer.encode, prompt[-100:]
        merges = encode(tail + first) != encode(tail) + encode(first)
        return " " if merges or starts_spaced_word(first) else ""


def starts_spaced_word(text: str) -> bool:
    """Whether `text` starts with a word, in a script that sets words apart by spaces."""
    return text[:1].isalnum() and unicodedata.east_asian_width(text[0]) != "W"


def _batches(lines: Iterable[str], characters: int, extra: int = 0) -> Iterator[list[str]]:
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        size += len(line) + extra + 1
        if size > characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
