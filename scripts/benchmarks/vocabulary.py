"""A training step of each default body at 10,000 and 200,000 words of the same text."""

import argparse
import tempfile
from pathlib import Path

from harness import header, row, train

SIZES = 10_000, 200_000

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="with 200,000 different words")
    parser.add_argument("--models", nargs="+", default=["lstm", "transformer", "ffnn"])
    parser.add_argument("overrides", nargs="*", help="such as head=exact")
    options = parser.parse_args()
    header("Body", *(f"A step at {size:,} words" for size in SIZES), "Ratio", "Peak")
    with tempfile.NamedTemporaryFile("w") as held_out:
        print("A short text, so that scoring it takes no time.", file=held_out, flush=True)
        job = ["data=text", f"data.path={options.text}", "tokenizer.min_count=1"]
        job += [f"data.{split}_path={held_out.name}" for split in ("valid", "test")]
        job += ["trainer.max_steps=100", *options.overrides]
        for model in options.models:
            runs = [train(*job, f"model={model}", f"tokenizer.vocab_size={n}") for n in SIZES]
            if (found := runs[1].result["vocab_size"]) < SIZES[1]:
                parser.error(f"the text has only {found:,} words")
            small, large = (1e3 * r.result["train_seconds"] / r.result["steps"] for r in runs)
            times = f"{small:.1f} ms", f"{large:.1f} ms"
            row(model, *times, f"{large / small:.2f}x", f"{runs[1].peak_gb:.2f} GB")
