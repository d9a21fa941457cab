"""Using a trained run: how soon each command answers, and sampling beside the peers."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import header, middle, row, timed
from neural import run_example, run_nanogpt

import lmresearch
from lmresearch.support.files import data_folder

LINE = "the company said it expects to report a loss for the third quarter"


def ours(*arguments):
    return timed([sys.executable, "-m", "lmresearch", *arguments])


def answers(options, scratch: Path) -> None:
    (scratch / "line").write_text(LINE)
    commands = [
        ["evaluate", scratch / "line"],
        ["score", scratch / "line"],
        ["sample"],
        ["complete", LINE],
        ["cloze", LINE.replace("loss", "___")],
        ["correct", LINE.replace("to report", "report to")],
    ]
    header("Run", *(command[0] for command in commands))
    for run in options.runs:
        timings = (middle([ours(name, run, *rest) for _ in range(3)]) for name, *rest in commands)
        row(lmresearch.load(run).result["name"], *(f"{timing.seconds:.2f} s" for timing in timings))


def bulk(options, scratch: Path) -> None:
    header("Run", "Text", "evaluate", "score", "Ratio")
    for run in map(lmresearch.load, options.runs):
        text = run.corpus_text("test").data.tobytes() * (
            100 if run.result["model"] == "ngram" else 3
        )
        (scratch / "text").write_bytes(text)
        whole, lines = (
            middle([ours(name, run.folder, scratch / "text") for _ in range(3)]).seconds
            for name in ("evaluate", "score")
        )
        row(
            run.result["name"],
            f"{len(text) / 1e6:.1f} MB",
            f"{whole:.2f} s",
            f"{lines:.2f} s",
            f"{lines / whole:.2f}x",
        )


def rate(command, tokens: int) -> float:
    """Tokens a second, from the time of a long job beyond that of a short one."""
    short, long = (min(command(n) for _ in range(2)) for n in (1, tokens + 1))
    return tokens / (long - short)


def sampling(options, scratch: Path) -> None:
    """The models have the peers' sizes and are barely trained, which speed does not depend on."""
    example, nanogpt = options.example.resolve(), options.nanogpt
    run_example(example, "ptb", 1, scratch, "--dry-run")
    run_nanogpt(
        nanogpt, scratch, max_iters=2, eval_interval=1, eval_iters=1, always_save_checkpoint=True
    )

    def generate(tokens: int, count: int) -> float:
        flags = "--data", data_folder().resolve() / "ptb", "--words", tokens * count
        return timed([sys.executable, example / "generate.py", *flags], cwd=scratch).seconds

    def sample(tokens: int, count: int) -> float:
        flags = (
            f"--out_dir={scratch}",
            "--device=cpu",
            f"--num_samples={count}",
            f"--max_new_tokens={tokens}",
        )
        return timed([sys.executable, "sample.py", *flags], cwd=nanogpt).seconds

    header("Model", "Samples", "Peer, tokens/s", "Ours", "Ratio")
    for name, peer in ("ptb_example", generate), ("shakespeare_nanogpt", sample):
        run = lmresearch.train(
            [f"experiment={name}", "trainer.max_steps=2", f"output_dir={scratch}"]
        )
        for count, tokens in (1, 4000), (10, 500):
            theirs = count * rate(partial(peer, count=count), tokens)
            mine = count * rate(
                lambda n, count=count, run=run: (
                    ours("sample", run.folder, "--tokens", n, "--count", count).seconds
                ),
                tokens,
            )
            row(name, count, f"{theirs:,.0f}", f"{mine:,.0f}", f"{mine / theirs:.1f}x")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (answers, bulk, sampling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("runs", nargs="*", help="trained on ptb, for answers and bulk")
    parser.add_argument("--example", type=Path, help="pytorch/examples' word_language_model folder")
    parser.add_argument("--nanogpt", type=Path, help="a checkout of nanoGPT")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](options, Path(folder))
