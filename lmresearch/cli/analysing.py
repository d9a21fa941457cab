"""The commands that explain a run's scores."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import lmresearch
from lmresearch import analysis
from lmresearch.cli.using import Device, Encoding, Field, Trust, print_records
from lmresearch.support.console import aligned, interval_text, note, one_line
from lmresearch.support.errors import UserError

UNKNOWN_NOTED = 0.1  # of the tokens of minimal pairs
BREAKDOWNS = {
    "frequency": "Seen in training",
    "position": "Place in the line",
    "repetition": "Earlier in this text",
}
DIFFERENCE_LEGEND = (
    "A and B are bits per word, with the blanks before it. Below 0, A is better. The intervals "
    'are at 95%, and\n"≈" marks one that includes 0. In each table, the last column adds up to '
    "the difference in bits per byte."
)


def compare(
    first: Path,
    second: Path,
    file: str | None = None,
    /,
    *more: Annotated[str, Parameter(show=False)],
    split: Literal["valid", "test"] = "valid",
    top: int = 3,
    json: bool = False,
    field: Field = None,
    encoding: Encoding = None,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Show on which words and passages one run beats another, under any two tokenizers.

    Parameters
    ----------
    file
        The text to compare them on. The default is the first run's validation text.
    split
        Which of the first run's texts to use, without a file.
    top
        How many passages to show for each run.
    """
    if more or (file and Path(file, "result.json").exists()):
        raise UserError("compare takes two runs and at most one text. Does a glob match several?")
    runs = lmresearch.load(first, trust, device), lmresearch.load(second, trust, device)
    found = analysis.compare(*runs, file, split, top, encoding, field)
    if json:
        return print_records([found], json)
    overall = found["overall"]
    for name, folder, bits in zip("AB", found["runs"], overall["bits_per_byte"], strict=True):
        print(f"{name}  {bits:.4f} bits/byte  {one_line(folder)}")
    text = f"{found['bytes']:,} bytes of {one_line(file or f'{split} text')}"
    print(
        f"A - B  {_difference(overall['difference'], 4)} on {text}",
        *found["notes"],
        "",
        sep="\n",
    )
    rows: list[Sequence[str]] = []
    for key, title in BREAKDOWNS.items():
        rows.append((title, "words", "A", "B", "A - B", "bits/byte"))
        rows += [*map(_group_row, found[key]), [""] * 6]
    print(aligned(rows, [False, True, True, True, False, True]))
    for name, passages in zip("AB", found["passages"], strict=True):
        if passages:
            print(f"Where {name} gains most", *map(_passage, passages), "", sep="\n")
    print(DIFFERENCE_LEGEND)
    return None


def _group_row(group: Mapping[str, Any]) -> list[str]:
    means = (f"{bits:.2f}" for bits in group["bits_per_word"])
    difference, share = _difference(group["difference"], 2), f"{group['contribution']:+.4f}"
    return [f"  {group['group']}", f"{group['words']:,}", *means, difference, share]


def _difference(gap: Mapping[str, Any], digits: int) -> str:
    text = f"{gap['value']:+.{digits}f}"
    if gap["low"] is None:  # too few words for an interval
        return text
    return f"{text} {interval_text(gap, digits)}"


def _passage(passage: Mapping[str, Any]) -> str:
    bits, of_word = ("A {:.1f}, B {:.1f}".format(*passage[key]) for key in ("bits", "word_bits"))
    summary = f'  line {passage["line"]:,}: {bits} bits; most on "{passage["word"]}": {of_word}'
    return f"{one_line(summary)}\n    {one_line(passage['text'])}"


def pairs(
    run: Path,
    path: str,
    /,
    *more: str,
    paradigms: bool = False,
    json: bool = False,
    encoding: str | None = None,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Give the accuracy on minimal pairs, such as BLiMP's: sentence_good against sentence_bad.

    Parameters
    ----------
    path
        A table, a folder or a glob.
    paradigms
        List each paradigm (UID), in place of each group (linguistics_term).
    encoding
        Of the files, if it is not UTF-8.
    """
    found = analysis.pairs(lmresearch.load(run, trust, device), [path, *more], encoding)
    if json:
        print_records([found], json)
    else:
        named = [*found["paradigms" if paradigms else "groups"].items(), ("overall", found)]
        cells = "{accuracy:.1%}", "[{low:.1%}, {high:.1%}]", "{pairs:,}", "{ties:,}"
        rows = [[name, *(cell.format_map(row) for cell in cells)] for name, row in named]
        print(
            aligned(
                [["", "accuracy", "95% interval", "pairs", "ties"], *rows], [False] + [True] * 4
            )
        )
    if found["unknown_rate"] >= UNKNOWN_NOTED:
        note(
            f"Note: {found['unknown_rate']:.0%} of these tokens are unknown to the run, and cost "
            "only their spelling. tokenizer=bpe has no unknown tokens."
        )


def inspect(
    run: Path,
    what: Literal["counts", "merges", "vocabulary", "neighbours"],
    text: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    top: int | None = None,
    next: str | None = None,
    json: bool = False,
    trust: Trust = (),
    device: Device = "auto",
) -> None:
    """Look inside a run: an n-gram's counts, BPE's merges, the vocabulary, or the embeddings.

    Parameters
    ----------
    what
        counts: the back-off path after TEXT, which starts a line. merges: all of them, or those
        that cut TEXT. vocabulary: all tokens, or those of TEXT. neighbours: of the word TEXT.
    top
        How many tokens to list. The default is 10 for counts and neighbours, and else all.
    next
        With counts, follow this one token down the back-off path.
    """
    if top is not None and top < 1:
        raise UserError("top must be at least 1.")
    if next is not None and what != "counts":
        raise UserError("--next belongs to inspect RUN counts.")
    loaded = lmresearch.load(run, trust, device)
    match what:
        case "counts":
            records = analysis.counts(loaded, text or "", next, top or 10)
        case "merges":
            records = analysis.merges(loaded, text)[:top]
        case "vocabulary":
            records = analysis.vocabulary(loaded, text)[:top]
        case "neighbours" if not text:
            raise UserError("Name a word: inspect RUN neighbours WORD")
        case _:
            records = analysis.neighbours(loaded, text or "", top or 10)
    if json:
        print_records(records, json)
    elif what == "counts":
        print(*map(_level, records), sep="\n\n")
    elif records:
        print(_table(records))


def _level(level: Mapping[str, Any]) -> str:
    facts = [f"{level['order']}-gram, after: {_shown(level['history'], ' ') or '(nothing)'}"]
    if "count" in level:
        facts.append(f"count {level['count']:,}, {level['continuations']:,} different next tokens")
    if not level["is_stored"]:
        return one_line("; ".join([*facts, "not stored, so the order below decides"]))
    if level["backoff"] is not None:
        facts.append(f"back-off weight {level['backoff']:.4g}")
    backed_off = f"{level['backoff'] or 1:.4g} × the order below"
    rows = [
        {key: row.get(key) for key in ("token", "count", "before", "probability")}
        | {"from": "this order" if row["is_stored"] else backed_off}
        for row in level["next"]
    ]
    return one_line("; ".join(facts)) + "\n" + textwrap.indent(_table(rows), "  ")


def _table(records: Sequence[Mapping[str, Any]]) -> str:
    """Without the columns that are empty."""
    keys = [key for key in records[0] if any(record[key] is not None for record in records)]
    rows = [[r[key] if key == "from" else _shown(r[key]) for key in keys] for r in records]
    return aligned([keys, *rows], [isinstance(records[0][key], int | float) for key in keys])


def _shown(value: Any, separator: str = "|") -> str:
    match value:
        case list():
            return separator.join(map(_shown, value))
        case str():
            return value.replace(" ", "␣").replace("\t", "\\t")
        case float():
            return f"{value:#.4g}"
    return "" if value is None else str(value)
