import json
import subprocess
import sys

import pytest
import torch
from helpers import TINY, curves
from safetensors.torch import load_file

import lmresearch

EXACT = *TINY, "model=lstm", "optimizer=sgd", "trainer.precision=fp32", "trainer.max_steps=12"
SABOTAGE = """
import os, signal, torch
from lmresearch.models.neural import LSTM
class Body(LSTM):
    def forward(self, tokens, state):
        self.calls = getattr(self, "calls", 0) + torch.is_grad_enabled()
        if self.calls == 5 and os.environ["RANK"] == "1" and "FAULT" in os.environ:
            if os.environ["FAULT"] == "crash":
                raise RuntimeError("rank 1 broke")
            os.kill(os.getpid(), signal.SIGTERM)
        return super().forward(tokens, state)
"""


def torchrun(tmp_path, processes, *overrides):
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    command += [f"--nproc-per-node={processes}", "-m", "lmresearch", "train", *overrides]
    return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=200)


def weights(folder):
    return load_file(folder / "model.safetensors")


@pytest.mark.parametrize(
    ("processes", "settings", "tolerance"),
    [
        (2, ["trainer.micro_batches=2", "head.samples=3", "optimizer=muon"], 3e-4),
        (3, ["data.context=line", "trainer.batch_size=2", "head.samples=3"], 1e-5),
    ],
)
def test_several_processes_make_the_run_of_one(
    job, train, tmp_path, processes, settings, tolerance
):
    (tmp_path / "line.txt").write_text("The cat sees a dog.\n")
    settings = *EXACT, *settings, "model.dropout=0", f"data.test_path={tmp_path / 'line.txt'}"
    done = torchrun(tmp_path, processes, *job, *settings)
    assert done.returncode == 0, done.stderr
    (folder,) = (tmp_path / "runs").iterdir()
    shared, alone = lmresearch.load(folder), train(*settings, f"output_dir={tmp_path / 'alone'}")
    assert done.stdout.count(folder.name) == 1 and folder.name == alone.folder.name
    # Muon magnifies the rounding in a gradient's weak directions, so it has the wider tolerance.
    torch.testing.assert_close(weights(folder), weights(alone.folder), atol=tolerance, rtol=1e-4)
    for split in "valid", "test":
        assert shared.result[split]["bits"] == pytest.approx(alone.result[split]["bits"], rel=1e-5)
    assert dict(curves(folder)["train/perplexity"]) == pytest.approx(
        dict(curves(alone.folder)["train/perplexity"]), rel=1e-4
    )


def test_all_ranks_stop_save_and_resume_together(job, tmp_path, monkeypatch):
    (tmp_path / "sabotage.py").write_text(SABOTAGE)
    settings = *job, *EXACT, "model._target_=sabotage.Body"
    assert torchrun(tmp_path, 2, *settings, f"output_dir={tmp_path / 'unbroken'}").returncode == 0
    (unbroken,) = (tmp_path / "unbroken").iterdir()
    folder = tmp_path / "runs" / unbroken.name
    for fault in "crash", "signal":
        monkeypatch.setenv("FAULT", fault)
        assert torchrun(tmp_path, 2, *settings).returncode != 0
        assert json.loads((folder / "result.json").read_text())["status"] != "finished"
        assert (folder / "checkpoint.safetensors").exists() == (fault == "signal")
    monkeypatch.delenv("FAULT")
    assert torchrun(tmp_path, 2, *settings).returncode == 0
    torch.testing.assert_close(weights(folder), weights(unbroken), atol=0, rtol=0)
