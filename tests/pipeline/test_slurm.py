"""Sweeps on a real Slurm: scripts/with-slurm .venv/bin/pytest tests/pipeline/test_slurm.py"""

import json
import os
import subprocess
import time

import pytest
from helpers import TINY, spawn

pytestmark = pytest.mark.skipif(
    "LMRESEARCH_TEST_SLURM" not in os.environ, reason="needs the Slurm of scripts/with-slurm"
)

# It trains slowly until it is released or requeued.
SLOW = """
import os, time
from lmresearch.models.neural import Elman
class Body(Elman):
    def forward(self, tokens, state):
        if self.training and len(tokens) == 4:
            with open("steps-" + os.environ["SLURM_JOB_ID"], "a") as file:
                file.write(f"{os.getpid()}\\n")
            if not os.path.exists("released") and "SLURM_RESTART_COUNT" not in os.environ:
                time.sleep(0.5)
        return super().forward(tokens, state)
"""


@pytest.fixture
def sweep(job, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    model = "model=rnn", "model._target_=slow.Body", *TINY, "trainer.max_steps=300"
    settings = *job, *model, "trainer.patience=null", "hydra/launcher=submitit_slurm"
    return lambda *more: spawn("train", "-m", *settings, *more, cwd=tmp_path)


def queue():
    listed = subprocess.check_output(["squeue", "--array", "--noheader", "--format=%i %T"])
    return dict(line.split() for line in listed.decode().splitlines())


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def ended(process, status):
    out, err = process.communicate(timeout=400)
    assert process.returncode == status and "Traceback" not in err, err
    return [line.split()[0] for line in out.splitlines()]


def statuses(tmp_path):
    files = tmp_path.glob("runs/*/result.json")
    return sorted(json.loads(file.read_text())["status"] for file in files)


def test_a_job_that_reaches_its_time_limit_resumes(sweep, tmp_path):
    limits = "timeout_min=1", "signal_delay_s=20", "max_num_timeout=2"
    assert ended(sweep(*(f"hydra.launcher.{limit}" for limit in limits)), 0) == ["finished"]
    (steps,) = (file.read_text().split() for file in tmp_path.glob("steps-*"))
    assert (len(steps), len({*steps})) == (300, 2)


def test_cancelled_jobs_cost_only_themselves(sweep, tmp_path):
    process = sweep("seed=0,1,2,3")
    wait_until(lambda: len([*tmp_path.glob("steps-*")]) == 2)
    by_state = {state: job for job, state in queue().items()}
    subprocess.run(["scancel", by_state["RUNNING"], by_state["PENDING"]], check=True)
    wait_until(lambda: by_state["RUNNING"] not in queue())
    (tmp_path / "released").touch()
    expected = ["failed", "failed", "finished", "finished"]
    assert sorted(ended(process, 1)) == statuses(tmp_path) == expected
    assert ended(sweep("seed=0,1,2,3"), 0) == statuses(tmp_path) == ["finished"] * 4


def test_a_rerun_submits_only_what_is_not_in_the_queue(sweep, tmp_path):
    first = sweep("seed=0,1,2")
    assert "Submitted 3" in first.stderr.readline()
    first.kill()
    again = sweep("seed=0,1,2,3")
    assert "3 of these" in again.stderr.readline() and "Submitted 1" in again.stderr.readline()
    assert len(queue()) == 4
    (tmp_path / "released").touch()
    assert ended(again, 0) == ["finished"] * 4
