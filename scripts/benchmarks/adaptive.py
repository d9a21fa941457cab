"""Caches and `experiment=auto` beside the archiver zpaq, in bits per byte of each test text."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from harness import header, row, timed, train

import lmresearch
from lmresearch.evaluation import HeldOut
from lmresearch.runs.run import Run

ARCHIVE_MARGIN = 8192  # zpaq's block holds a little more than the file


def zpaq_bits_per_byte(zpaq: str, training: bytes, test: bytes) -> float:
    """How much the test text adds to an archive of the training text."""
    # zpaq sizes its tables by the next power of two, so both inputs are padded to share one.
    lowest = 1 << (len(training) + len(test) + ARCHIVE_MARGIN).bit_length() - 1
    training = training.rjust(lowest, b"\n")

    def size(text: bytes) -> int:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "text").write_bytes(text)
            timed([zpaq, "add", "text.zpaq", "text", "-m5"], cwd=folder)
            return Path(folder, "text.zpaq").stat().st_size

    return 8 * (size(training + test) - size(training)) / len(test)


def with_caches(job: list[str], scratch: str) -> tuple[Run, float, float]:
    """The character n-gram with caches, the seconds of `mix`, and the tokens scored a second."""
    ngram = lmresearch.train([*job, "tokenizer=char", f"output_dir={scratch}"])
    command = [sys.executable, "-m", "lmresearch", "mix", ngram.folder, "--cache"]
    seconds = timed([*command, "--output-dir", f"{scratch}/mixed"]).seconds
    run = lmresearch.load(*Path(scratch, "mixed").iterdir())
    tokens = HeldOut.encode(run.corpus_text("test"), run.tokenizer, run.residual).tokens
    run.model.log2_probabilities(tokens[:100])  # this indexes the training text
    began = time.perf_counter()
    run.model.log2_probabilities(tokens)
    return run, seconds, len(tokens) / (time.perf_counter() - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, nargs="+", help="anything that data.path takes")
    parser.add_argument("--zpaq", default="zpaq", help="the program")
    parser.add_argument("--seconds", type=float, default=120, help="for auto; 0 leaves it out")
    options = parser.parse_args()
    columns = "n-gram", "With caches", "`mix`", "Tokens/s", "`auto`", "Took", "Peak"
    header("Text", "MB", "zpaq -m5", *columns)
    for text in options.texts:
        job = ["data=text", f"data.path={text}"]
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["LMRESEARCH_CACHE"] = f"{scratch}/cache"
            run, seconds, speed = with_caches(job, scratch)
            training, test = (bytes(run.corpus_text(split).data) for split in ("train", "test"))
            alone = run.part("part-0").result["test"]["bits_per_byte"]
        peer = zpaq_bits_per_byte(options.zpaq, training, test)

        def against(result: dict, peer: float = peer) -> str:
            ours = result["test"]["bits_per_byte"]
            return f"{ours:.3f} ({ours / peer - 1:+.1%})"

        cells = [f"{alone:.3f}", against(run.result), f"{seconds:.1f} s", f"{speed:,.0f}"]
        if options.seconds:
            auto = train("experiment=auto", *job, f"trainer.max_seconds={options.seconds}")
            cells += [against(auto.result), f"{auto.seconds:.0f} s", f"{auto.peak_gb:.1f} GB"]
        row(text.name, f"{len(training) / 1e6:.1f}", f"{peer:.3f}", *cells)
