"""The CUDA tests, then three jobs beside the peers. It is meant to take 8 minutes on an H100."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from harness import header, row, timed, train
from neural import nats_per_character, run_example, run_nanogpt

VALID = r"valid ppl +(\S+)"
LSTM = {"emsize": 650, "nhid": 650, "dropout": 0.5}
GPT2_BATCH, GPT2_STEPS = 12, 60


def lstm(options, scratch: Path) -> None:
    """The peer's second epoch, which spares it starting CUDA, against the mean of our two."""
    peer = run_example(
        options.example, "ptb", 2, scratch, "--accel", *(f"--{k}={v}" for k, v in LSTM.items())
    )
    job = "experiment=ptb_example", "model.width=650", "model.dropout=0.5", "trainer.max_epochs=2"
    result = train(*job, *options.overrides).result
    theirs, ours = (
        peer.number(r"time: +(\S+)s"),
        (result["train_seconds"] + result["validation_seconds"]) / 2,
    )
    quality = f"perplexity {peer.number(VALID)} and {result['valid']['perplexity']:.2f}"
    row(
        "LSTM 2 x 650, an epoch",
        f"{theirs:.2f} s",
        f"{ours:.2f} s",
        f"{theirs / ours:.2f}x",
        quality,
    )


def shakespeare(options, scratch: Path) -> None:
    peer = run_nanogpt(options.nanogpt, scratch, recipe={})
    run, best = (
        train("experiment=shakespeare_gpu", *options.overrides),
        min(map(float, re.findall(r"val loss (\S+)", peer.output))),
    )
    quality = f"{best:.4f} and {nats_per_character(run.result):.4f} nats"
    row(
        "Shakespeare, whole",
        f"{peer.seconds:.1f} s",
        f"{run.seconds:.1f} s",
        f"{peer.seconds / run.seconds:.2f}x",
        quality,
    )


def gpt2(options, scratch: Path) -> None:
    """On random words, with GPT-2's vocabulary size."""
    ids = np.random.default_rng(0).integers(50_302, size=2_000_000)
    for name in "train", "val":
        ids.astype(np.uint16).tofile(scratch / f"{name}.bin")
    flags = f"--dataset={scratch} --out_dir={scratch} --max_iters={GPT2_STEPS} --eval_iters=1"
    flags += f" --batch_size={GPT2_BATCH} --gradient_accumulation_steps=1 --log_interval=1"
    peer = timed([sys.executable, "train.py", *flags.split()], cwd=options.nanogpt)
    milliseconds = np.median([*map(float, re.findall(r"time (\S+)ms", peer.output))])
    theirs = GPT2_BATCH * 1024 / milliseconds * 1000

    (scratch / "words").write_text(" ".join(map(str, ids)))
    job = f"experiment=wikitext103_transformer data=text data.path={scratch}/words tokenizer=word"
    job += " tokenizer.vocab_size=null head=exact"
    job += (
        f" optimizer=adamw model.dropout=0 trainer.batch_size={GPT2_BATCH} trainer.micro_batches=1"
    )
    ours = train(*job.split(), f"trainer.max_steps={GPT2_STEPS}", *options.overrides).speed
    row("124M Transformer, tokens/s", f"{theirs:,.0f}", f"{ours:,.0f}", f"{ours / theirs:.2f}x", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--example", type=Path, required=True, help="word_language_model's folder")
    parser.add_argument("--nanogpt", type=Path, required=True, help="a checkout of nanoGPT")
    parser.add_argument("overrides", nargs="*", help="for our side, such as trainer.compile=true")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA device.")
    tests = Path(__file__).parents[2] / "tests/training/test_devices.py"
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", tests]).returncode
    for corpus in "ptb", "shakespeare":  # fetched, so that the peers find them
        train(f"data={corpus}", "tokenizer=char")
    header(torch.cuda.get_device_name(), "Peer", "Ours", "Ratio", "Quality, the peer's and ours")
    for part in lstm, shakespeare, gpt2:
        with tempfile.TemporaryDirectory() as folder:
            part(options, Path(folder))
    sys.exit(status)
