"""Neural training beside PyTorch's word_language_model example and nanoGPT."""

import argparse
import math
import pickle
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import Timing, header, row, timed, train

from lmresearch.support.files import data_folder

NANOGPT_CPU = {  # the recipe in its README
    "device": "cpu",
    "compile": False,
    "eval_iters": 20,
    "log_interval": 1,
    "dropout": 0.0,
    "block_size": 64,
    "batch_size": 12,
    "n_layer": 4,
    "n_head": 4,
    "n_embd": 128,
    "max_iters": 2000,
    "lr_decay_iters": 2000,
}


def run_example(folder: Path, corpus: str, epochs: int, scratch: Path, *more: str) -> Timing:
    flags = "--tied", "--epochs", epochs, "--data", data_folder().resolve() / corpus
    return timed([sys.executable, folder.resolve() / "main.py", *flags, *more], cwd=scratch)


def run_nanogpt(folder: Path, scratch: Path, recipe: dict = NANOGPT_CPU, **more) -> Timing:
    text = np.frombuffer((data_folder() / "shakespeare/input.txt").read_bytes(), np.uint8)
    alphabet, ids = np.unique(text, return_inverse=True)
    for name, part in zip(["train", "val"], np.split(ids, [int(0.9 * len(ids))]), strict=True):
        part.astype(np.uint16).tofile(scratch / f"{name}.bin")
    characters = dict(enumerate(map(chr, alphabet)))
    meta = {"vocab_size": len(alphabet), "itos": characters}
    meta["stoi"] = {character: i for i, character in characters.items()}
    (scratch / "meta.pkl").write_bytes(pickle.dumps(meta))
    settings = recipe | {"dataset": scratch, "out_dir": scratch} | more
    flags = [f"--{key}={value}" for key, value in settings.items()]
    return timed(
        [sys.executable, "train.py", "config/train_shakespeare_char.py", *flags], cwd=folder
    )


def nats_per_character(result: dict) -> float:
    bits, tokens = (result["valid"][key] + result["test"][key] for key in ("bits", "tokens"))
    return bits / tokens * math.log(2)


def whole(run: Timing) -> str:
    return f"{run.seconds:.1f} s, {run.peak_gb:.2f} GB"


def example(options, scratch: Path) -> None:
    """The example's epoch time includes its validation, so ours does too."""
    header("Trainer", "First epoch", "Ratio", "Valid perplexity after it", "Whole command")
    peer = run_example(options.example, options.corpus, options.epochs, scratch)
    theirs, perplexity = map(
        float, re.search(r"time: +(\S+)s.*valid ppl +(\S+)", peer.output).groups()
    )
    row("example", f"{theirs:.1f} s", "", perplexity, whole(peer))
    for precision in options.precisions:
        job = f"data={options.corpus}", "trainer.max_epochs=1", f"trainer.precision={precision}"
        run = train("experiment=ptb_example", "trainer.device=cpu", *job)
        ours = run.result["train_seconds"] + run.result["validation_seconds"]
        name, score = run.result["environment"]["precision"], run.result["valid"]["perplexity"]
        row(f"ours, {name}", f"{ours:.1f} s", f"{theirs / ours:.2f}x", f"{score:.2f}", whole(run))
    if (options.corpus, options.epochs) == ("ptb", 6):
        header("Trainer", "Whole command", "Ratio", "Test perplexity")
        row("example, 6 epochs", whole(peer), "", peer.number(r"test ppl +(\S+)"))
        run = train("experiment=ptb_fast", "trainer.device=cpu")
        ratio, score = peer.seconds / run.seconds, run.result["test"]["perplexity"]
        row("ptb_fast", whole(run), f"{ratio:.2f}x", f"{score:.2f}")


def shakespeare(options, scratch: Path) -> None:
    header("Trainer", "Whole command", "Ratio", "Nats a character")
    peer = run_nanogpt(options.nanogpt, scratch)
    row("nanoGPT", whole(peer), "", peer.number(r"val loss (\S+)"))
    jobs = [("shakespeare_nanogpt", precision) for precision in options.precisions]
    for name, precision in [
        *jobs,
        ("shakespeare_transformer", "auto"),
        ("shakespeare_fast", "auto"),
    ]:
        run = train(f"experiment={name}", "trainer.device=cpu", f"trainer.precision={precision}")
        label = f"{name}, {run.result['environment']['precision']}"
        row(
            label,
            whole(run),
            f"{peer.seconds / run.seconds:.2f}x",
            f"{nats_per_character(run.result):.4f}",
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (example, shakespeare)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--example", type=Path, help="pytorch/examples' word_language_model folder")
    parser.add_argument("--nanogpt", type=Path, help="a checkout of nanoGPT")
    parser.add_argument("--corpus", default="ptb")
    parser.add_argument("--epochs", type=int, default=1, help="of the example; 6 adds ptb_fast")
    parser.add_argument("--precisions", nargs="+", default=["auto", "fp32"])
    options = parser.parse_args()
    if not getattr(options, peer := "nanogpt" if options.part == "shakespeare" else "example"):
        parser.error(f"{options.part} needs --{peer}")
    # This fetches the corpus and compiles the kernels.
    train(f"data={'shakespeare' if peer == 'nanogpt' else options.corpus}", "tokenizer=char")
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](options, Path(folder))
