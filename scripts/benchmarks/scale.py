"""Many jobs and many runs."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import header, row, timed


def ours(*arguments):
    return timed([sys.executable, "-m", "lmresearch", *arguments])


if __name__ == "__main__":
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
