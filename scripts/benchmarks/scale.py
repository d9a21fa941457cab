"""Many jobs, many runs and much text."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import header, row, timed, train


def ours(*arguments):
    return timed([sys.executable, "-m", "lmresearch", *arguments])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="repeated to make 1 GB")
    text = parser.parse_args().text.read_bytes()
    header("Job", "Whole", "Peak")

    def report(job: str, timing) -> None:
        row(job, f"{timing.seconds:.1f} s", f"{timing.peak_gb:.2f} GB")

    with tempfile.TemporaryDirectory() as scratch:
        discounts = ",".join(f"{d:.2f}" for d in np.linspace(0.5, 0.99, 50))
        sweep = "-m", "data=ptb", "smoothing=kneser_ney", f"smoothing.discount={discounts}"
        report(
            "50 smoothing settings, ptb 5-gram", ours("train", *sweep, f"output_dir={scratch}/few")
        )

        for i, run in enumerate([*Path(scratch).glob("few/ptb-*")] * 20):
            (copy := Path(scratch, "many", str(i))).mkdir(parents=True)
            result = json.loads((run / "result.json").read_text())
            result["identity"] = dict.fromkeys(result["identity"], str(i))
            (copy / "result.json").write_text(json.dumps(result))
            shutil.copy(run / "bits.safetensors", copy)
        report("A leaderboard of 1,000 runs", ours("leaderboard", f"{scratch}/many"))

        with open(f"{scratch}/text", "wb") as file:
            file.writelines([text] * -(-(10**9) // len(text)))
        job = "data=text", f"data.path={scratch}/text", "tokenizer=bpe", "tokenizer.vocab_size=1000"
        report(
            "1 GB: BPE, then 50 steps of an LSTM",
            train(*job, "model=lstm", "model.width=64", "trainer.max_steps=50"),
        )
