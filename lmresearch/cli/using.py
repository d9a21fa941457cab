"""The commands that use one trained run."""

import math
import sys
from collections.abc import Iterable
from json import dumps
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from cyclopts import Parameter
lazy from rich.console import Console
lazy from rich.text import Text

import lmresearch
from lmresearch.cli import scores
from lmresearch.support.console import note, printable
from lmresearch.support.errors import UserError
lazy from lmresearch.evaluation.metrics import overlap_note
lazy from lmresearch.tokenizers.base import display_name

Trust = Annotated[
    tuple[str, ...], Parameter(help="A module outside lmresearch that the run may import.")
]
Device = Annotated[str, Parameter(help="On which a network runs: auto, cpu, cuda or cuda:N.")]
Field = Annotated[
    str | None,
    Parameter(help="The JSON key or the column that holds the text. The default is the run's own."),
]
Encoding = Annotated[str | None, Parameter(help="Of the file. The default is the run's own.")]
Line = Annotated[str, Parameter(allow_leading_hyphen=True)]
SURPRISAL_COLOURS = (2, "green"), (6, "cyan"), (10, "yellow"), (14, "red")  # below so many bits


def evaluate(
    run: Path,
    file: str | None = None,
    /,
    *,
    json: bool = False,
    field: Field = None,
    encoding: Encoding = None,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Score a file, or the run's test text, with the metrics of result.json."""
    metrics = (loaded := lmresearch.load(run, trust, device)).evaluate(file, encoding, field)
    if json:
        print_records([metrics], json)
    else:
        print(scores.metrics_line(metrics))
    scores.explain(metrics)
    if warning := overlap_note("evaluated", metrics["train_overlap"]):
        note(warning)
    elif metrics["train_overlap"] is None and loaded.passages is None:
        note("Note: a run in format 1 cannot tell whether it was trained on this text.")


def score(
    run: Path,
    file: str | None = None,
    /,
    *,
    prompt: Line = "",
    explain: bool = False,
    words: bool = False,
    json: bool = False,
    field: Field = None,
    encoding: Encoding = None,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Score each line of a file, or of standard input, on its own: total bits, tokens, text.

    Parameters
    ----------
    prompt
        Score each line as what follows this text.
    explain
        Show each token with its total bits and, for an n-gram, the order that matched.
    words
        Write a table with each word's surprisal in bits. A line's rows add up to its total bits.
    """
    if words and explain and not json:
        raise UserError("--explain shows tokens and --words shows words. Give one, or add --json.")
    loaded, impossible, done = lmresearch.load(run, trust, device), 0, 0
    for lines in loaded.reader(encoding, field).lines(file):
        records = [*loaded.scorer.score(lines, loaded.normalised(prompt), explain, json, words)]
        impossible += [record["bits"] for record in records].count(math.inf)
        if explain and not json:
            _explain(records)
        elif words and not json:
            _print_words(records, first_line=done + 1)
        else:
            print_records(records, json, "{total_bits:.3f}\t{tokens}\t{text}")
        done += len(records)
    if impossible:
        note(f"Note: {impossible:,} lines hold a token of probability 0. --explain shows which.")


def sample(
    run: Path,
    /,
    *,
    prompt: Line = "",
    tokens: int = 200,
    count: int = 1,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float = 1.0,
    seed: int | None = None,
    json: bool = False,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Draw text from the model, going on past line ends.

    Parameters
    ----------
    count
        How many samples to draw side by side.
    temperature
        0 always takes the likeliest token.
    """
    texts = lmresearch.load(run, trust, device).samples(
        count, prompt, tokens, temperature, top_k, top_p, seed
    )
    if json:
        print_records(({"text": text} for text in texts), json)
    else:
        print(printable("\n-----\n".join(texts)))


def complete(
    run: Path,
    text: Line,
    /,
    *,
    top: int = 10,
    json: bool = False,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """List the likeliest next words, with their probabilities."""
    print_records(
        lmresearch.load(run, trust, device).complete(text, top), json, "{probability:.4f}\t{word}"
    )


def cloze(
    run: Path,
    text: Line,
    /,
    *candidates: str,
    top: int = 10,
    json: bool = False,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Rank fillers for ___ by the probability of the whole line."""
    records = lmresearch.load(run, trust, device).cloze(text, candidates, top)
    print_records(records, json, "{probability:.4f}\t{word}")


def correct(
    run: Path,
    text: Line,
    /,
    *,
    cost: float | None = None,
    top: int = 5,
    json: bool = False,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Rank a line and its versions one edit away, best first.

    Parameters
    ----------
    cost
        The bits that any edit must save. By default it depends on what the edit takes out.
    """
    records = lmresearch.load(run, trust, device).correct(text, cost, top)
    print_records(records, json, "{bits:.1f} + {cost:.1f}\t{text}\t({edit})")


def export(
    run: Path,
    /,
    *,
    format: Literal["arpa", "tokenizer", "splits"],
    output: Path,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Write an ARPA file, a Hugging Face tokenizer.json, or a folder with the run's three texts."""
    lmresearch.load(run, trust, device).export(format, output)


def tokenize(
    run: Path,
    file: str | None = None,
    /,
    *,
    field: Field = None,
    encoding: Encoding = None,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Write a file, or standard input, as the words of the run's ARPA export, for KenLM."""
    loaded = lmresearch.load(run, trust, device)
    for lines in loaded.reader(encoding, field).lines(file):
        text = "".join(f"{line}\n" for line in loaded.tokenize(lines))
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)


def print_records(records: Iterable[dict[str, Any]], json: bool, layout: str = "") -> None:
    """One line for each record. In JSON, an infinite number is null."""
    if json:
        text = msgspec.json.Encoder().encode_lines(records).decode()
    else:
        text = "".join([layout.format_map(record) + "\n" for record in records])
    sys.stdout.write(printable(text, escape=(lambda c: dumps(c)[1:-1]) if json else None))
    sys.stdout.flush()


def _print_words(records: Iterable[dict[str, Any]], first_line: int) -> None:
    if first_line == 1:
        print("line\tposition\tword\tbits")
    rows = (
        {"line": line, "position": position, **word}
        for line, record in enumerate(records, first_line)
        for position, word in enumerate(record["words"], 1)
    )
    print_records(rows, False, "{line}\t{position}\t{word}\t{bits:.4f}")


def _explain(records: Iterable[dict[str, Any]]) -> None:
    console = Console(soft_wrap=True)
    for record in records:
        line = Text(f"{record['total_bits']:.3f}\t")
        for i, piece in enumerate(record["pieces"]):
            bits = record["token_bits"][i] + record["token_residual_bits"][i]
            colour = next((c for limit, c in SURPRISAL_COLOURS if bits < limit), "bold magenta")
            order = f", {record['orders'][i]}-gram" if "orders" in record else ""
            line.append(printable(display_name(piece.encode())).replace(" ", "␣"), colour)
            line.append(f"[{bits:.1f}{order}] ", "dim")
        console.print(line)
