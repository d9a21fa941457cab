import json
import socket
import subprocess
import sys

import pytest
import torch
from forked import run_side_by_side
from helpers import TINY, curves
from safetensors.torch import load_file

import lmresearch

EXACT = *TINY, "model=lstm", "optimizer=sgd", "trainer.precision=fp32", "trainer.max_steps=12"
SABOTAGE = """
import os, signal, time, torch
from safetensors.torch import save_file
from lmresearch.models.neural import LSTM
class Body(LSTM):
    def forward(self, tokens, state):
        self.calls = getattr(self, "calls", 0) + torch.is_grad_enabled()
        rank, fault = os.environ["RANK"], os.environ.get("FAULT")
        if not self.training:
            save_file(self.state_dict(), f"weights-{rank}")
        elif fault == "slow" and rank == "1":
            time.sleep(0.02)
        elif self.calls == 5 and rank == "1" and fault == "crash":
            raise RuntimeError("rank 1 broke")
        elif self.calls == 5 and rank == "1" and fault == "signal":
            os.kill(os.getpid(), signal.SIGTERM)
        return super().forward(tokens, state)
"""
TORCHRUN = sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return str(free.getsockname()[1])


def ranks(tmp_path, count, *overrides):
    """With the variables that torchrun would set, which is much slower to start."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": str(count)}
    each = [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(count)]
    return run_side_by_side(tmp_path, ["train", *overrides], each)


def two_nodes(tmp_path, *overrides):
    """Each has a torchrun of its own, so that neither can end the other's process."""
    cluster = "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    nodes = [
        subprocess.Popen(
            [*TORCHRUN, *cluster, f"--node-rank={rank}", "-m", "lmresearch", "train", *overrides],
            stderr=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
        )
        for rank in range(2)
    ]
    return [(node.communicate(timeout=100)[1], node.returncode) for node in nodes]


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
    done = ranks(tmp_path, processes, *job, *settings)
    assert not any(done.statuses), done.output
    (folder,) = (tmp_path / "runs").iterdir()
    shared, alone = lmresearch.load(folder), train(*settings, f"output_dir={tmp_path / 'alone'}")
    assert done.output.splitlines().count(str(folder)) == 1 and folder.name == alone.folder.name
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
    assert ranks(tmp_path, 2, *settings, f"output_dir={tmp_path / 'unbroken'}").statuses == [0, 0]
    (unbroken,) = (tmp_path / "unbroken").iterdir()
    folder = tmp_path / "runs" / unbroken.name
    monkeypatch.setenv("FAULT", "signal")
    assert all(ranks(tmp_path, 2, *settings).statuses)
    assert json.loads((folder / "result.json").read_text())["status"] != "finished"
    assert (folder / "checkpoint.safetensors").exists()
    monkeypatch.delenv("FAULT")
    assert ranks(tmp_path, 2, *settings).statuses == [0, 0]
    torch.testing.assert_close(weights(folder), weights(unbroken), atol=0, rtol=0)


def test_two_nodes_end_with_equal_weights_under_a_budget_in_seconds(job, tmp_path, monkeypatch):
    (tmp_path / "sabotage.py").write_text(SABOTAGE)
    monkeypatch.setenv("FAULT", "slow")
    settings = *TINY, "model=lstm", "model._target_=sabotage.Body", "trainer.max_seconds=1"
    nodes = two_nodes(tmp_path, *job, *settings)
    assert [status for _, status in nodes] == [0, 0], nodes
    first, second = (load_file(tmp_path / f"weights-{rank}") for rank in range(2))
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_one_nodes_failure_ends_the_other(job, tmp_path, monkeypatch):
    (tmp_path / "sabotage.py").write_text(SABOTAGE)
    monkeypatch.setenv("FAULT", "crash")
    first, second = two_nodes(tmp_path, *job, *EXACT, "model._target_=sabotage.Body")
    assert first[1] and "Another process" in first[0] and second[1] and "rank 1 broke" in second[0]
    (file,) = tmp_path.glob("runs/*/result.json")
    assert json.loads(file.read_text())["status"] == "failed"
