"""Count models beside KenLM: whole jobs, scoring speed, scale and first use."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import header, middle, row, timed, train

import lmresearch
from lmresearch.support.strings import Strings

WORDS = "tokenizer=word", "tokenizer.split=whitespace", "tokenizer.min_count=1"
PERPLEXITY = r"including OOVs:\s*(\S+)"


def for_kenlm(corpus: Path, scratch: Path) -> Path:
    """KenLM refuses a literal <unk>."""
    for part in "train.txt", "valid.txt", "test.txt":
        (scratch / part).write_bytes((corpus / part).read_bytes().replace(b"<unk>", b"<rare>"))
    return scratch


def kenlm_job(kenlm: Path, text: Path, order: int, memory: str):
    script = (
        '"$0/query" -v summary <("$0/lmplz" -o $2 -S $3 -T "$1" <"$1/train.txt") <"$1/test.txt"'
    )
    return timed(["bash", "-c", script, kenlm, text, order, memory])


def whole_jobs(options, scratch: Path) -> None:
    header("Corpus", "Order", "KenLM", "Ours", "Ratio", "KenLM's perplexity", "Ours")
    for corpus in options.corpus:
        text = for_kenlm(corpus, scratch)
        sizes = (
            ["100M", "300M", "1G"] if (text / "train.txt").stat().st_size < 2e7 else ["1G", "4G"]
        )
        for order in options.orders:
            memory = min(
                sizes, key=lambda size: kenlm_job(options.kenlm, text, order, size).seconds
            )
            job = "data=text", f"data.path={corpus}", *WORDS, f"model.order={order}"
            pairs = [
                (kenlm_job(options.kenlm, text, order, memory), train(*job))
                for _ in range(options.repeats)
            ]
            theirs, ours = map(middle, zip(*pairs, strict=True))
            row(
                corpus.name,
                order,
                *(f"{run.seconds:.2f} s, {run.peak_gb:.2f} GB" for run in (theirs, ours)),
                f"{theirs.seconds / ours.seconds:.1f}x",
                f"{theirs.number(PERPLEXITY):.3f}",
                f"{ours.result['test']['perplexity']:.3f}",
            )


def scoring(options, scratch: Path) -> None:
    corpus, tools = options.corpus[-1], options.kenlm
    text, model = for_kenlm(corpus, scratch), scratch / "model"
    script = '"$0/build_binary" probing <("$0/lmplz" -o 5 -S 2G -T "$1" <"$1/train.txt") "$2"'
    timed(["bash", "-c", script, tools, text, model])
    run = lmresearch.train(["data=text", f"data.path={corpus}", *WORDS, f"output_dir={scratch}"])
    header("Text scored", "Tokens", "KenLM, tokens/s", "Ours", "Ratio")
    texts = {"held-out, 20 times over": ["valid.txt", "test.txt"] * 20, "training": ["train.txt"]}
    for name, parts in texts.items():
        content = "".join((text / part).read_text() for part in parts)
        (scratch / "asked").write_text(content)
        timed(
            [
                "bash",
                "-c",
                '"$0/kenlm_benchmark" -v -m "$1/model" <"$1/asked" >"$1/ids"',
                tools,
                scratch,
            ]
        )
        tokens = np.array(run.tokenizer.encode(content.replace("<rare>", "<unk>")), np.int32)
        theirs, ours = [], []
        for _ in range(5):
            with (scratch / "ids").open() as ids:
                report = timed(
                    [tools / "kenlm_benchmark", "-q", "-b", 65536, "-m", model], stdin=ids
                )
            theirs.append(1 / report.number(r"per query excluding load, CPU: \S+ Wall: (\S+)"))
            began = time.perf_counter()
            run.model.log2_probabilities(tokens)
            ours.append(len(tokens) / (time.perf_counter() - began))
        rates = np.median(theirs), np.median(ours)
        row(
            name,
            f"{len(tokens):,}",
            *(f"{r / 1e6:.1f}M" for r in rates),
            f"{rates[1] / rates[0]:.1f}x",
        )


def make_text(source: Path, target: Path, words: int) -> None:
    """Copies of the text, each with a third of its words redrawn, so that new n-grams abound."""
    pieces = Strings.of(
        word + b" " for word in source.read_bytes().replace(b"\n", b" \n ").split(b" ") if word
    )
    random = np.random.default_rng(0)
    with target.open("wb") as file:
        for done in range(0, words, len(pieces)):
            chosen = np.arange(min(len(pieces), words - done))
            redrawn = random.random(len(chosen)) < 1 / 3
            chosen[redrawn] = random.integers(len(pieces), size=redrawn.sum())
            file.write(pieces[chosen].joined())


def scale(options, scratch: Path) -> None:
    corpus = options.corpus[-1]
    make_text(corpus / "train.txt", scratch / "made.txt", 100_000_000)
    held_out = [f"data.{part}_path={corpus}/{part}.txt" for part in ("valid", "test")]
    jobs = {
        "words, order 5": [f"data.path={corpus}", *WORDS],
        "made text, order 5": [f"data.path={scratch}/made.txt", *held_out, *WORDS],
        "characters, order 10": [f"data.path={corpus}", "tokenizer=char", "model.order=10"],
    }
    header("Job", "Tokens", "N-grams", "Whole", "Peak", "Per token")
    for name, job in jobs.items():
        run = middle([train("data=text", *job) for _ in range(options.repeats)])
        tokens, ngrams = run.result["train_tokens"], run.result["parameters"]
        cells = (
            f"{run.seconds:.1f} s",
            f"{run.peak_gb:.2f} GB",
            f"{run.seconds / tokens * 1e9:.0f} ns",
        )
        row(name, f"{tokens:,}", f"{ngrams:,}", *cells)


def first_use(options, scratch: Path) -> None:
    os.environ["NUMBA_CACHE_DIR"] = str(scratch / "kernels")
    header("Use", "Whole")
    for use in "first", "second":
        row(use, f"{train().seconds:.1f} s")
    del os.environ["NUMBA_CACHE_DIR"]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (whole_jobs, scoring, scale, first_use)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kenlm", type=Path, required=True, help="the folder with lmplz in it")
    parser.add_argument("--corpus", type=Path, nargs="+", required=True, help="split; largest last")
    parser.add_argument("--orders", type=int, nargs="+", default=[5])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    options = parser.parse_args()
    train()  # compiles the kernels
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](options, Path(folder))
