"""Scoring files with pretrained models, beside a strided loop over the transformers library."""

import argparse
import math
import tempfile
import time
from pathlib import Path

import torch
import transformers
from harness import header, row

import lmresearch

MODELS = "distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
LINES = 20


@torch.no_grad()
def strided_bits(model, tokenizer, text: str, context: int, stride: int) -> float:
    """The method of the library's guide to perplexity: one window at a time, with the labels of
    the tokens that are already scored masked out."""
    ids = torch.tensor([[model.config.bos_token_id, *tokenizer.encode(text)]], device=model.device)
    nats, scored = 0.0, 1
    for start in range(0, ids.shape[1], stride):
        window = ids[:, start : start + context]
        labels, new = window.clone(), start + window.shape[1] - scored
        labels[:, :-new] = -100
        nats += model(window, labels=labels).loss.item() * new
        if (scored := scored + new) == ids.shape[1]:
            break
    return nats / math.log(2)


@torch.no_grad()
def worst_token(model, tokenizer, run, lines: list[str]) -> float:
    """The largest difference in a token's bits, with each line scored on its own."""
    worst = 0.0
    for scored in run.score(lines):
        ids = [
            model.config.bos_token_id,
            *tokenizer.encode(scored["text"]),
            *tokenizer.encode("\n"),
        ]
        log_p = model(torch.tensor([ids[:-1]], device=model.device)).logits[0].log_softmax(1).cpu()
        bits = -log_p[range(len(ids) - 1), ids[1:]] / math.log(2)
        worst = max(worst, (bits - torch.tensor(scored["token_bits"])).abs().max().item())
    return worst


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def compare(name: str, files: list[Path], repeats: int, scratch: Path) -> None:
    (scratch / "corpus.txt").write_text(files[0].read_text()[:5000])
    corpus = "data=text", f"data.path={scratch / 'corpus.txt'}", f"output_dir={scratch}"
    run = lmresearch.train([*corpus, "model=pretrained", f"model.name={name}"])
    window = [run.result["protocol"][key] for key in ("context_tokens", "stride")]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model.to(run.model.network.device)
    for file in files:
        text = file.read_text()
        worst = worst_token(model, tokenizer, run, text.splitlines()[:LINES])  # also warms up
        theirs, ours = [], []
        for _ in range(repeats):
            theirs.append(timed(strided_bits, model, tokenizer, text, *window))
            ours.append(timed(run.evaluate, file))
        (bits, their_seconds), (metrics, seconds) = (
            min(runs, key=lambda run: run[1]) for runs in (theirs, ours)
        )
        speeds = (f"{metrics['tokens'] / s:,.0f}" for s in (their_seconds, seconds))
        differences = f"{metrics['bits'] / bits - 1:+.3%}", f"{worst:.4f}"
        row(name, file.name, *speeds, f"{their_seconds / seconds:.2f}x", *differences)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="of some thousands of tokens each")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    header("Model", "File", "Loop, tokens/s", "Ours", "Ratio", "File's bits", "A token's bits")
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, options.files, options.repeats, Path(folder))
