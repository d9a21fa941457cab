"""Text for people: notes and progress on standard error, and what is safe to print."""

import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn

from lmresearch.support.machine import process_rank

LOG_EVERY_SECONDS = 10
BAR_BYTES = 100_000_000
INCLUDES_ZERO = "≈"
CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str, escape: Callable[[str], str] | None = None) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    return CONTROL.sub(lambda found: escape(found[0]) if escape else ascii(found[0])[1:-1], text)


def note(message: str) -> None:
    """Under torchrun, only the first process prints it."""
    if not process_rank():
        print(printable(message), file=sys.stderr, flush=True)


def show_error(message: str) -> None:
    print(printable(f"Error: {message}"), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, str], None]]:
    """Yield `update(fraction done, detail)`: a live bar on a terminal, a line now and then else."""
    console = Console(stderr=True, force_jupyter=False)  # there, a bar would need ipywidgets
    live = console.is_terminal and "ipykernel" not in sys.modules and not process_rank()
    columns = TextColumn(label, markup=False), BarColumn(20), "{task.description}"
    began = logged = time.monotonic()
    first: float | None = None  # a resumed job starts part of the way along

    def update(done: float, detail: str) -> None:
        nonlocal logged, first
        now = time.monotonic()
        first = done if first is None else first
        left = round((now - began) * (1 - done) / (done - first)) if done > first else 0
        line = f"{done:4.0%}  {detail}  {left // 60}:{left % 60:02} left"
        bar.update(task, completed=done, description=line)
        if not live and now - logged > LOG_EVERY_SECONDS:
            logged = now
            note(f"{label} {line}")

    with Progress(*columns, console=console, transient=True, disable=not live) as bar:
        task = bar.add_task("", total=1)
        yield update


@contextmanager
def progress_of_bytes(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield `update(bytes done)`, which shows a bar if there are enough of them to wait for."""
    if total < BAR_BYTES:
        yield lambda done: None
        return
    with progress_bar(label) as update:
        yield lambda done: update(done / total, f"{done / 1e6:,.0f} MB")


def one_line(text: str) -> str:
    return text if text.isprintable() else printable(text).replace("\n", "\\n").replace("\t", " ")


def aligned(rows: Sequence[Sequence[str]], is_number: Sequence[bool]) -> str:
    """A table whose columns line up in a terminal, with numbers on the right."""
    padded = []
    for cells, on_the_right in zip(zip(*rows, strict=True), is_number, strict=True):
        texts = [*map(one_line, cells)]
        width = max(map(cell_len, texts))
        gaps = ((text, " " * (width - cell_len(text))) for text in texts)
        padded.append([gap + text if on_the_right else text + gap for text, gap in gaps])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))


def compact(count: float) -> str:
    """Three digits, as in 1.25M."""
    for power, unit in reversed([*enumerate("KMGTPE", 1)]):
        if count >= 1000**power * 0.9995:
            return f"{count / 1000**power:.3g}{unit}"
    return f"{count:.0f}"


def interval_text(difference: Mapping[str, float], digits: int) -> str:
    low, high = difference["low"], difference["high"]
    return f"[{low:+.{digits}f}, {high:+.{digits}f}]" + f" {INCLUDES_ZERO}" * (low <= 0 <= high)
