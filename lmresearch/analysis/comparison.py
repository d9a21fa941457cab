"""Where in a text one run beats another. Words are the unit, so the tokenizers may differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lmresearch.analysis.fairness import imbalance
from lmresearch.corpus import Block, Text
from lmresearch.evaluation import HeldOut
from lmresearch.evaluation.bootstrap import interval, resampled
from lmresearch.evaluation.metrics import HIGH_OVERLAP, TEXT_BLOCKS
from lmresearch.runs.result import SPLITS, training_texts
from lmresearch.runs.run import Run
from lmresearch.support.errors import UserError
from lmresearch.support.string_table import StringTable, distinct
from lmresearch.support.strings import Strings
from lmresearch.tokenizers import Word
from lmresearch.tokenizers.base import display_name
from lmresearch.tokenizers.lexicon import word_splitter
from lmresearch.tokenizers.splitting import count_pieces

# Each group's name, by the lowest value in it.
FREQUENCIES = {0: "never", 1: "1-9 times", 10: "10-99", 100: "100-999", 1000: "1,000 or more"}
POSITIONS = {1: "first word", 2: "second", 3: "3-5", 6: "6-10", 11: "11-20", 21: "21 or later"}
DISTANCES = {0: "new", 1: "1-20 words back", 21: "21-200 back", 201: "further back"}
PASSAGE_WORDS = 30
FEWEST_BLOCKS = 5  # that a group must occur in, for an interval


def compare(
    first: Run,
    second: Run,
    file: str | Path | None = None,
    split: str = "valid",
    top: int = 3,
    encoding: str | None = None,
    field: str | None = None,
) -> dict[str, Any]:
    """The fields of `lmresearch compare --json`, for `file` or else the first run's `split`.

    A difference is the first run's bits minus the second's.
    """
    runs = first, second
    for run in runs:
        if run.result["status"] != "finished":
            raise UserError(f"{run.folder} is {run.result['status']}, not finished.")
    if split not in SPLITS or top < 0:
        raise UserError("The split must be valid or test, and top cannot be negative.")
    train = _corpus_text(runs, "train")
    text = first.reader(encoding, field).text(file, "FILE") if file else _corpus_text(runs, split)
    block = Block(np.concatenate([block.data for block in text.blocks()]))
    # The coarser words are those that neither run has to cut.
    splitter = min(
        (word_splitter(run.tokenizer) for run in runs), key=lambda s: len(s.pieces(block))
    )
    words = splitter.pieces(block)
    bits = np.stack([_bits_by_word(run, text, words.ends) for run in runs])
    scored = ScoredWords(words, bits)
    if not scored.is_finite.any():
        raise UserError("One of these runs gives every word of the text probability 0.")
    return {
        "runs": [str(run.folder) for run in runs],
        "text": str(file or split),
        "bytes": len(text),
        "overall": scored.overall(),
        "frequency": scored.grouped(_training_counts(words, train, splitter), FREQUENCIES),
        "position": scored.grouped(scored.positions, POSITIONS),
        "repetition": scored.grouped(_distances_back(words), DISTANCES),
        "passages": scored.passages(top),
        "notes": _notes(runs, text, int((~scored.is_finite).sum())),
    }


@dataclass
class ScoredWords:
    words: Strings  # the line ends among them
    bits: np.ndarray  # of each word with the blanks before it, (runs, words)

    @cached_property
    def is_finite(self) -> np.ndarray:
        return np.isfinite(self.bits).all(0)

    @cached_property
    def is_line_end(self) -> np.ndarray:
        return self.words.data[self.words.starts] == ord("\n")

    @cached_property
    def positions(self) -> np.ndarray:
        """In the line, from 1."""
        numbers = np.arange(1, len(self.words) + 1)
        return numbers - np.append(0, np.maximum.accumulate(numbers * self.is_line_end))[:-1]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.words.ends, prepend=0)

    def overall(self) -> dict[str, Any]:
        """In bits per byte."""
        means, difference = self._means(self.is_finite, self.sizes)
        return {"bits_per_byte": means, "difference": difference}

    def grouped(self, values: np.ndarray, names: dict[int, str]) -> list[dict[str, Any]]:
        """In bits per word. The groups' `contribution`s add up to the overall difference."""
        group = np.searchsorted([*names], values, "right") - 1
        group[self.is_line_end] = len(names)
        rows, size = [], self.sizes[self.is_finite].sum()
        for i, name in enumerate([*names.values(), "line end"]):
            if count := int((chosen := (group == i) & self.is_finite).sum()):
                means, difference = self._means(chosen, np.ones(len(self.words)))
                rows.append(
                    {
                        "group": name,
                        "words": count,
                        "bits_per_word": means,
                        "difference": difference,
                        "contribution": float(difference["value"] * count / size),
                    }
                )
        return rows

    def _means(self, chosen: np.ndarray, units: np.ndarray) -> tuple[list[float], dict[str, Any]]:
        """Each run's bits for a unit of the chosen words, and the difference with its interval."""
        block = (self.words.ends[chosen] - 1) * TEXT_BLOCKS // self.words.ends[-1]
        bits, units = self.bits[:, chosen], units[chosen]
        means = (bits.sum(1) / units.sum()).tolist()
        low = high = None
        if len(np.unique(block)) >= FEWEST_BLOCKS:
            gaps, totals = (
                resampled(np.bincount(block, values, TEXT_BLOCKS)[None], side=0)
                for values in (bits[0] - bits[1], units)
            )
            low, high = interval(gaps[totals > 0] / totals[totals > 0])
        return means, {"value": means[0] - means[1], "low": low, "high": high}

    def passages(self, top: int) -> list[list[dict[str, Any]]]:
        """For each run, the lines or parts of lines on which it saves the most bits."""
        bits = np.where(self.is_finite, self.bits, 0)
        gaps = bits[0] - bits[1]
        starts_part = ((self.positions - 1) % PASSAGE_WORDS == 0) & ~self.is_line_end
        starts = np.flatnonzero(starts_part | (self.positions == 1))
        ends, totals = np.append(starts[1:], len(gaps)), np.add.reduceat(gaps, starts)
        lines = np.cumsum(self.positions == 1)

        def passage(start: int, end: int, sign: int) -> dict[str, Any]:
            word = start + int(np.argmin(sign * gaps[start:end]))
            return {
                "line": int(lines[start]),
                "text": self._spelled(start, end).decode(errors="replace").strip(),
                "bits": bits[:, start:end].sum(1).tolist(),
                "word": display_name(self._spelled(word, word + 1)),
                "word_bits": bits[:, word].tolist(),
            }

        def best(sign: int) -> list[dict[str, Any]]:
            order = np.argsort(sign * totals, kind="stable")[:top]
            return [passage(starts[i], ends[i], sign) for i in order if sign * totals[i] < 0]

        return [best(1), best(-1)]

    def _spelled(self, start: int, end: int) -> bytes:
        return self.words.data[self.words.starts[start] : self.words.ends[end - 1]].tobytes()


def _corpus_text(runs: Sequence[Run], split: str) -> Text:
    """The first run's. If the second has the same texts, its copy of the corpus serves too."""
    first, second = runs
    try:
        return first.required_text(split, "compare")
    except UserError:
        if first.result["identity"]["texts"] != second.result["identity"]["texts"]:
            raise
        return second.required_text(split, "compare")


def _bits_by_word(run: Run, text: Text, word_ends: np.ndarray) -> np.ndarray:
    """With residual bits. A token that spans several words is shared out by their bytes."""
    held_out = HeldOut.encode(text, run.tokenizer, run.residual)
    bits = _token_bits(run, held_out) + held_out.residual_bits
    parts, offset = [], 0
    for block in text.blocks():
        parts.append(offset + run.tokenizer.token_ends(block, run.tokenizer.analyse(block).ids))
        offset += len(block.data)
    token_ends = np.append(0, np.concatenate(parts))

    def shared_out(values: np.ndarray) -> np.ndarray:
        return np.diff(np.interp(word_ends, token_ends, np.append(0, values.cumsum())), prepend=0)

    is_impossible = np.isinf(bits)
    finite = shared_out(np.where(is_impossible, 0, bits))
    return np.where(shared_out(is_impossible) > 0, np.inf, finite)


def _token_bits(run: Run, text: HeldOut) -> np.ndarray:
    """A run has stored those of its own texts, so its model need not be loaded for them."""
    result: Any = run.result
    for split in SPLITS:
        stored = result[split]
        if stored["text_sha256"] == text.sha256 and stored["tokens"] == len(text.tokens):
            return run.stored_bits[f"{split}.token_bits"].astype(np.float64)
    return text.score(run.model).token_bits


def _training_counts(words: Strings, train: Text, splitter: Word) -> np.ndarray:
    seen, counts = count_pieces(train, splitter.pieces)
    return np.append(counts, 0)[StringTable(seen).find(words)]  # -1 finds the 0


def _distances_back(words: Strings) -> np.ndarray:
    """How many words ago each word last occurred, or 0 if it has not."""
    ids = distinct(words)[1]
    order, distances = np.argsort(ids, kind="stable"), np.zeros(len(ids), np.int64)
    distances[order[1:]] = np.diff(order) * (np.diff(ids[order]) == 0)
    return distances


def _notes(runs: Sequence[Run], text: Text, impossible: int) -> list[str]:
    notes = imbalance([run.result for run in runs])
    if impossible:
        notes.insert(
            0,
            f"A run gives {impossible:,} words probability 0, so its true score is infinite. All "
            "these figures leave those words out.",
        )
    if len({tuple(training_texts(run.result)) for run in runs}) > 1:
        notes.append("The runs learnt from different texts. Frequencies are those of A's own.")
    for name, run in zip("AB", runs, strict=True):
        if (overlap := run.overlap(text) or 0) > HIGH_OVERLAP:
            notes.append(f"{name} was trained on {overlap:.0%} of this text's passages.")
    if any(run.result.get("is_seeded") for run in runs):
        notes.append("The intervals cover the text only. Another seed would give other figures.")
    return notes
