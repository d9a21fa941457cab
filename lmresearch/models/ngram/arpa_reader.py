"""Reading the ARPA text format of KenLM, SRILM and the CMU toolkit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmresearch.corpus.decoding import decoded_chunks
from lmresearch.models.ngram.arpa_writer import END, IMPOSSIBLE, START, UNKNOWN
from lmresearch.models.ngram.model import MAX_ORDER, NGramModel, Table
from lmresearch.models.ngram.trie import Grams
from lmresearch.support.errors import UserError
from lmresearch.support.machine import parallel_map, require_memory
from lmresearch.support.string_table import StringTable
from lmresearch.support.strings import Strings

HEADER = re.compile(rb"\\data\\\s*((?:ngram +\d{1,3} *= *\d{1,12}\s+)+)\\1-grams:")
SECTION = re.compile(rb"\n[ \t]*\\(?:(\d{1,3})-grams:|end\\)[ \t]*(?=\n)")
MAX_NUMBER_BYTES = 40
MAX_MASS = 1.01  # rounded logarithms may take a history's total a little above 1


class Entries(NamedTuple):
    words: np.ndarray  # (n-grams, n)
    probability: np.ndarray
    backoff: np.ndarray


@dataclass
class ArpaFile:
    path: Path
    encoding: str = "utf-8"

    def read(self, ids_by_name: dict[bytes, int], size: int, eos: int) -> NGramModel:
        """The model over a vocabulary of `size` tokens, given the id of each of `names`."""
        # <s> is held apart from </s> as id `size`, and a word that we never predict as -1.
        ids = np.array([ids_by_name.get(n, size if n == START else -1) for n in self.names])
        parts: list[list[Entries]] = [[] for _ in self._counts]
        table = StringTable(Strings.of(self._unigrams))

        def parse(section: tuple[int, bytes]) -> Entries:
            words, probability, backoff = self._fields(*section)
            found = table.find(words)
            if (found < 0).any():
                raise self.error(f"{words[found < 0].tolist()[0]!r} is not among its unigrams")
            return Entries(
                ids[found].astype(np.int32).reshape(-1, section[0]), probability, backoff
            )

        for entries in parallel_map(parse, self._sections()):
            parts[entries.words.shape[1] - 1].append(entries)
        orders = []
        for order, count in enumerate(self._counts, 1):
            if (found := sum(len(part.words) for part in parts[0])) != count or not parts[0]:
                raise self.error(f"it promises {count:,} {order}-grams and holds {found:,}")
            entries = Entries(*map(np.concatenate, zip(*parts.pop(0), strict=True)))
            orders.append(_within_lines(entries, size, eos))
        model = NGramModel(_tables(orders, size), eos, across_lines=False, notes={})
        if not (mass := _largest_mass(model.tables)) <= MAX_MASS:
            raise self.error(f"its probabilities after some history sum to {mass:.3g}, not 1")
        return model

    def _chunks(self) -> Iterator[bytes]:
        chunks = decoded_chunks(self.path, self.encoding, "model.encoding=")
        return (chunk.encode(errors="replace") for chunk in chunks)

    @cached_property
    def header(self) -> re.Match[bytes]:
        """Any text before the match is a comment."""
        header = HEADER.search(next(self._chunks()))
        if not header:
            raise self.error("it has no \\data\\ header. Give the text form, not a binary model")
        return header

    @cached_property
    def _counts(self) -> list[int]:
        counts = [int(count) for count in re.findall(rb"= *(\d+)", self.header[1])]
        if len(counts) > MAX_ORDER:
            raise self.error(f"its order is above {MAX_ORDER}")
        needed = sum(count * (50 + 8 * order) for order, count in enumerate(counts, 1))
        require_memory(needed, f"Reading {self.path}", "Prune the model.")
        return counts

    @cached_property
    def names(self) -> list[bytes]:
        """The file's words and markers. As in KenLM, `<UNK>` stands for `<unk>`."""
        names = self._unigrams
        return names if UNKNOWN in names else [UNKNOWN if n == b"<UNK>" else n for n in names]

    @cached_property
    def _unigrams(self) -> list[bytes]:
        names = []
        for order, text in self._sections():
            if order > 1:
                break
            names += self._fields(order, text)[0].tolist()
        if len(set(names)) < len(names) or END not in names:
            raise self.error("its unigrams must be distinct, and include </s>")
        return names

    def _sections(self) -> Iterator[tuple[int, bytes]]:
        """Blocks of whole lines, each with its order."""
        order, rest, top = 0, b"", len(self._counts)
        chunks = self._chunks()
        for chunk in chain([next(chunks)[self.header.end(1) :]], chunks, [b"\n"]):
            text, _, rest = (rest + chunk.replace(b"\r", b"\n")).rpartition(b"\n")
            if len(rest) > 1 << 24:
                raise self.error("it has a line of more than 16 MB")
            for i, part in enumerate(SECTION.split(b"\n" + text + b"\n")):
                if i % 2 == 0:
                    yield from [(order, part + b"\n")] if order else []
                elif part is None:
                    return
                elif (order := order + 1) != int(part) or order > top:
                    raise self.error(f"its section of {int(part)}-grams is out of place")
        raise self.error("it is cut short: there is no \\end\\")

    def _fields(self, order: int, text: bytes) -> tuple[Strings, np.ndarray, np.ndarray]:
        """The words, probabilities and back-off weights of some lines."""
        data = np.frombuffer(text, np.uint8)
        solid = (data != 32) & (data != 9) & (data != 10)
        edges = np.flatnonzero(np.diff(solid, prepend=False))
        fields = Strings(data, edges[0::2].copy(), edges[1::2].copy())
        ends = np.searchsorted(fields.starts, np.flatnonzero(data == 10))
        sizes = np.diff(ends, prepend=0)
        first, sizes = (ends - sizes)[sizes > 0], sizes[sizes > 0]
        weighted = sizes == order + 2
        if (bad := ~weighted & (sizes != order + 1)).any():
            line = text[fields.starts[first[bad][0]] :].partition(b"\n")[0][:80]
            raise self.error(f"{line!r} is not a {order}-gram entry")
        backoff = np.ones(len(first), np.float32)
        backoff[weighted] = self._powers_of_ten(fields[first[weighted] + order + 1])
        words = fields[(first[:, None] + np.arange(1, order + 1)).ravel()]
        return words, self._powers_of_ten(fields[first]), backoff

    def _powers_of_ten(self, fields: Strings) -> np.ndarray:
        width = min(int(fields.lengths.max(initial=1)), MAX_NUMBER_BYTES)
        places = fields.starts[:, None] + np.arange(width)
        padded = fields.data.take(places, mode="clip") * (places < fields.ends[:, None])
        try:
            logs = padded.view(f"S{width}").ravel().astype(np.float64)
        except ValueError as error:
            raise self.error(str(error)) from None
        if not (logs < 38).all():
            raise self.error(f"{logs.max()} is not the logarithm of a probability or a weight")
        return np.where(logs <= IMPOSSIBLE, 0, 10**logs).astype(np.float32)

    def error(self, problem: str) -> UserError:
        return UserError(f"Cannot use {self.path} as an ARPA model: {problem}.")


def _within_lines(entries: Entries, start: int, eos: int) -> Entries:
    """Keep what a line can use, and make one token of `<s>` and `</s>`."""
    words, probability, backoff = entries
    backoff = np.where(words[:, -1] == eos, np.float32(1), backoff)
    usable = (words >= 0).all(1) & (words[:, :-1] != eos).all(1) & (words[:, 1:] != start).all(1)
    if words.shape[1] == 1:
        backoff[words[:, 0] == eos] = backoff[words[:, 0] == start].prod()
        usable &= words[:, 0] != start
    words[words == start] = eos
    return Entries(words[usable], probability[usable], backoff[usable])


def _tables(orders: list[Entries], vocab_size: int) -> list[Table]:
    """Pruning can leave an n-gram without its history or its suffix. Those are filled in."""
    words, given, weights = orders[0]
    probability, backoff = np.zeros(vocab_size, np.float32), np.ones(vocab_size, np.float32)
    probability[words[:, 0]], backoff[words[:, 0]] = given, weights
    tables = [Table(Grams.unigrams(vocab_size), probability, np.ones(1, np.float32))]
    for n, (words, given, weights) in enumerate(orders[1:], 1):
        pairs = parallel_map(
            partial(_parts, tables), np.array_split(words, len(words) // 2**16 + 1)
        )
        history, suffix = np.concatenate(list(pairs), axis=1)
        if (history < 0).any() or (suffix < 0).any():
            lacking = np.unique(np.vstack([words[history < 0, :-1], words[suffix < 0, 1:]]), axis=0)
            blanks = np.full((2, len(lacking)), [[np.nan], [1]], np.float32)
            orders[n - 1] = Entries(
                *map(np.concatenate, zip(orders[n - 1], (lacking, *blanks), strict=True))
            )
            return _tables(orders, vocab_size)
        keys, order = np.unique(history.astype(np.int64) << 32 | suffix, return_index=True)
        if len(keys) < len(words):
            raise UserError(f"The ARPA file lists one {n + 1}-gram twice.")
        history, suffix, given = history[order], suffix[order], given[order]
        probability = np.where(np.isnan(given), backoff[history] * probability[suffix], given)
        tables.append(Table(Grams.of(history, suffix, len(backoff)), probability, backoff))
        backoff = weights[order]
    return tables


def _parts(tables: list[Table], words: np.ndarray) -> np.ndarray:
    """The numbers of each row's history and suffix."""
    spans = list(words.T)
    for table in tables[1:]:
        spans = [table.grams.find(*pair) for pair in pairwise(spans)]
    return np.stack(spans)


def _largest_mass(tables: list[Table]) -> float:
    """The highest total probability after any history. Above 1, a score would flatter."""
    mass = np.array([tables[0].probability.sum(dtype=np.float64)])
    largest = mass[0]
    for lower, (grams, probability, backoff) in pairwise(tables):
        history = grams.history()
        seen = np.bincount(history, probability, len(backoff))
        seen_below = np.bincount(history, lower.probability[grams.suffix], len(backoff))
        mass = seen + backoff * np.maximum(mass[lower.grams.suffix] - seen_below - 1e-5, 0)
        largest = np.max(mass, initial=largest)
    return float(largest)
