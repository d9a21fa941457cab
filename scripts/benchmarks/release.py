"""The default networks beside those of an earlier release, on the same three files of each text."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from harness import Timing, header, row, timed

JOBS = {  # each with the speed-up that is tried first
    "word-lstm": 4.0,
    "bpe-transformer": 2.0,
    "char-lstm": 1.3,
}
RUNG = 1.4  # the ratio between one speed-up that is tried and the next
SCORE = """
import sys, time, lmresearch
run, seconds = lmresearch.load(sys.argv[1]), []
for _ in range(3):
    began = time.perf_counter()
    run.evaluate(sys.argv[2])
    seconds.append(time.perf_counter() - began)
print(sorted(seconds)[1])
"""


def python(checkout: Path, scratch: Path, *arguments) -> Timing:
    variables = {"PYTHONPATH": str(checkout), "LMRESEARCH_CACHE": str(scratch / checkout.name)}
    return timed([sys.executable, *arguments], cwd=checkout, env=os.environ | variables)


def train(checkout: Path, scratch: Path, text: Path, job: str, seconds: float) -> Timing:
    (tokenizer, model), output = job.split("-"), Path(tempfile.mkdtemp(dir=scratch))
    files = [f"data.{split}_path={text / split}.txt" for split in ("valid", "test")]
    overrides = f"tokenizer={tokenizer} model={model} trainer.max_seconds={seconds:.2f}".split()
    overrides += ["data=text", f"data.path={text}/train.txt", *files, "trainer.device=cpu"]
    run = python(checkout, scratch, "-m", "lmresearch", "train", *overrides, f"output_dir={output}")
    (result,) = output.glob("*/result.json")
    return run._replace(result=json.loads(result.read_text()) | {"folder": result.parent})


def score(run: Timing) -> float:
    return run.result["test"]["bits_per_byte"]


def describe(run: Timing) -> str:
    return f"{score(run):.4f} in {run.result['train_seconds']:.1f} s ({run.seconds:.0f} s whole)"


def compare(options, scratch: Path, text: Path, job: str) -> None:
    """Shorten our budget until it misses the release's score, or lengthen it until it does not."""
    old, new = options.release.resolve(), Path(__file__).resolve().parents[2]
    theirs, speed_up, tried = train(old, scratch, text, job, options.seconds), JOBS[job], {}
    while (
        len(tried) < options.tries and len({score(r) <= score(theirs) for r in tried.values()}) < 2
    ):
        tried[speed_up] = ours = train(new, scratch, text, job, options.seconds / speed_up)
        speed_up *= RUNG if score(ours) <= score(theirs) else 1 / RUNG
    reached = [speed_up for speed_up, run in tried.items() if score(run) <= score(theirs)]
    ours = tried[max(reached, default=min(tried))]
    before, *after = (
        float(python(code, scratch, "-c", SCORE, run.result["folder"], text / "test.txt").output)
        for code, run in [(old, theirs), (new, theirs), (new, ours)]
    )
    sooner = f"{max(reached):.1f}x" if reached else "not reached"
    scoring = (f"{before / seconds:.2f}x" for seconds in after)
    row(text.name, job, describe(theirs), describe(ours), sooner, *scoring)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, nargs="+", help="folders of train, valid and test.txt")
    parser.add_argument("--release", type=Path, required=True, help="a checkout of the release")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=[*JOBS])
    parser.add_argument("--seconds", type=float, default=60, help="of the release's training")
    parser.add_argument("--tries", type=int, default=3, help="budgets of ours, at most")
    options = parser.parse_args()
    scoring = "Scoring, its weights", "Scoring, our defaults"
    header("Text", "Job", "The release, test bits a byte", "Ours", "Sooner, at least", *scoring)
    for text in options.texts:
        for job in options.jobs:
            with tempfile.TemporaryDirectory() as folder:
                compare(options, Path(folder), text.resolve(), job)
