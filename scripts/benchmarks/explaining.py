"""The commands that explain a run, and their Python twins, on a text and on ten times as much."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from harness import header, row, timed

import lmresearch
from lmresearch import analysis
from lmresearch.leaderboard import plot, rank

SIZES = 4_000_000, 40_000_000  # bytes of training text
HELD_OUT = 1 / 40


def runs_on(text: bytes, size: int, folder: Path) -> tuple[Path, list[Path]]:
    """A held-out file, and 5-grams over subwords and over words."""
    (corpus := folder / "text").mkdir(parents=True)
    held = int(size * HELD_OUT)
    parts = {"valid": text[:held], "test": text[held : 2 * held], "train": text[2 * held :][:size]}
    for name, part in parts.items():
        (corpus / f"{name}.txt").write_text(part.decode(errors="ignore"))
    job = "data=text", f"data.path={corpus}", f"output_dir={folder}"
    runs = [lmresearch.train([*job, f"tokenizer={name}"]).folder for name in ("bpe", "word")]
    return corpus / "test.txt", runs


def jobs(file: Path, runs: list[Path], blimp: Path):
    """Each one's name, its command line, and the same in Python."""
    load, run, figure = lmresearch.load, runs[0], runs[0].parent / "figure.pdf"
    lines = file.read_text().split("\n")
    yield "compare", ["compare", *runs], lambda: analysis.compare(*map(load, runs))
    yield "pairs", ["pairs", run, blimp], lambda: analysis.pairs(load(run), blimp)
    yield (
        "score --words",
        ["score", run, file, "--words"],
        lambda: load(run).score(lines, words=True),
    )
    yield (
        "inspect counts",
        ["inspect", run, "counts", " of"],
        lambda: analysis.counts(load(run), " of"),
    )
    command = ["plot", *runs, "--x", "parameters", "--output", figure]
    yield "plot", command, lambda: plot(rank(runs), "parameters", output=figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="English, of 42 MB or more")
    parser.add_argument("--blimp", type=Path, required=True, help="BLiMP's data folder")
    options = parser.parse_args()
    figures: dict[str, list[str]] = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            trained = runs_on(options.text.read_bytes(), size, Path(scratch))
            for name, arguments, twin in jobs(*trained, options.blimp):
                seconds, gigabytes, *_ = timed([sys.executable, "-m", "lmresearch", *arguments])
                began = time.perf_counter()
                twin()
                figures.setdefault(name, []).extend(
                    [
                        f"{seconds:.1f} s",
                        f"{time.perf_counter() - began:.1f} s",
                        f"{gigabytes:.2f} GB",
                    ]
                )
    header("Command", *(*(f"{size // 10**6} MB", "In Python", "Peak") for size in SIZES))
    for name, cells in figures.items():
        row(name, *cells)
