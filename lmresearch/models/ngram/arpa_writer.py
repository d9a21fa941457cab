"""Writing the ARPA text format of SRILM and KenLM."""

import json
import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from lmresearch.models.ngram.model import NGramModel, Table
from lmresearch.models.ngram.trie import Grams, chunks
from lmresearch.support.component import ComponentConfig
from lmresearch.support.errors import UserError
from lmresearch.support.machine import parallel_map
from lmresearch.support.strings import Strings
from lmresearch.tokenizers import Tokenizer

START, END, UNKNOWN = b"<s>", b"</s>", b"<unk>"
COMMENT = b"# lmresearch tokenizer: "
IMPOSSIBLE = -99  # the log10 that stands for probability 0
NEEDS_ESCAPE = re.compile(r"[\s\x00\udc80-\udcff]|^<(?=(/?s|unk|UNK)>$)|<(?=0x[0-9A-F]{2}>)")


def escaped(token: bytes) -> bytes:
    """ARPA words are set apart by blanks, so those and stray bytes are written as `<0x20>`."""

    def escape(found: re.Match[str]) -> str:
        return "".join(f"<0x{byte:02X}>" for byte in found[0].encode(errors="surrogateescape"))

    return NEEDS_ESCAPE.sub(escape, token.decode(errors="surrogateescape")).encode()


def token_names(tokenizer: Tokenizer) -> list[bytes]:
    """Each token as a word of an ARPA file."""
    names = [*map(escaped, tokenizer.tokens.tolist())]
    names[tokenizer.eos] = END
    if tokenizer.unk is not None:
        names[tokenizer.unk] = UNKNOWN
    return names


def tokenizer_comment(config: ComponentConfig) -> bytes:
    """A first line, which KenLM skips, by which `model=arpa` splits text as the run did."""
    if not config.is_ours or config.name == "pretrained":
        return b""
    return COMMENT + json.dumps([config.target, dict(config.settings)]).encode() + b"\n"


def write_arpa(model: NGramModel, tokenizer: Tokenizer) -> Iterator[bytes]:
    """The file, in parts. `<eos>` is `<s>` at the start of an n-gram, and `</s>` at its end."""
    if model.across_lines:
        raise UserError(
            "ARPA starts each line afresh, and this model looks across lines. "
            "Train it with model.across_lines=false."
        )
    if not model.tables[0].probability.all() or any(
        _has_zeros(model, n) for n in range(1, model.order)
    ):
        raise UserError(
            "This model gives some tokens probability 0, which ARPA cannot hold. "
            "Use a smoother that reserves mass for unseen tokens, such as kneser_ney."
        )
    # Every line is put together from these parts, with each number in three.
    names, size, eos = token_names(tokenizer), model.vocab_size, model.eos
    parts = [b" " + name for name in names] + [b"\t" + name for name in names]
    parts += [b"\t" + START, b"\n", b"\t"]
    start, newline, tab = range(2 * size, 2 * size + 3)
    parts += [b"%04d" % i for i in range(10_000)] + [b"%d." % i for i in range(100)]
    pieces = Strings.of(parts + [b"-%d." % i for i in range(100)])

    def numbers(values: np.ndarray) -> list[np.ndarray]:
        logs = np.log10(np.maximum(values.astype(np.float64), 10.0**IMPOSSIBLE))
        whole, decimals = np.divmod(np.rint(np.abs(logs) * 1e8).astype(np.int64), 10**8)
        digits = [10_000 + whole + 100 * (logs < 0), *np.divmod(decimals, 10_000)]
        return [tab + 1 + column for column in digits]

    def lines(n: int, rows: np.ndarray) -> bytes:
        words, gram = [], rows
        for level in range(n, 0, -1):  # the first word of each suffix in turn
            words.append(first_words[level][gram])
            gram = tables[level].grams.suffix[gram]
        words.append(gram)
        words[0] = np.where((words[0] == eos) & (n > 0), start, words[0] + size)
        columns = [*numbers(tables[n].probability[rows]), *words]
        if n + 1 < len(tables):
            weight = np.where(gram == eos, 1, tables[n + 1].backoff[rows])
            columns += [np.full(len(rows), tab), *numbers(weight)]
        columns.append(np.full(len(rows), newline))
        return pieces[np.stack(columns, axis=1).ravel()].joined().tobytes()

    tables = model.tables
    if model.order == 1:  # KenLM needs bigrams, so write one that changes nothing
        grams = Grams.of(np.array([eos]), np.array([eos]), size)
        tables = [*tables, Table(grams, tables[0].probability[[eos]], np.ones(size, np.float32))]
    extra = b"%.8f\t<s>\t%.8f\n" % (IMPOSSIBLE, np.log10(max(tables[1].backoff[eos].item(), 1e-99)))
    extra += b"" if tokenizer.unk is not None else b"%d\t<unk>\t0\n" % IMPOSSIBLE
    counts = [size + extra.count(b"\n")] + [len(table.grams) for table in tables[1:]]
    yield b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % pair for pair in enumerate(counts, 1))
    first_words = [np.arange(size, dtype=np.int32)]
    for n, table in enumerate(tables):
        yield b"\n\\%d-grams:\n" % (n + 1) + (extra if n == 0 else b"")
        if n:
            first_words.append(first_words[-1][table.grams.history()])
        first = table.grams.first
        rows = (np.arange(first[low], first[high]) for low, high in chunks(first))
        yield from parallel_map(partial(lines, n), rows)
    yield b"\n\\end\\\n"


def _has_zeros(model: NGramModel, n: int) -> bool:
    grams, _, backoff = model.tables[n]
    return bool(((backoff == 0) & (np.diff(grams.first) < model.vocab_size)).any())
