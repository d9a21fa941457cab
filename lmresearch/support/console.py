"""Notes and progress, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_EVERY_SECONDS = 10


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, str], None]]:
    """Yield `update(fraction done, detail)`: a live bar on a terminal, a line now and then else."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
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
