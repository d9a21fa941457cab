import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from helpers import TINY, cli, options, spawn

from lmresearch.config.compose import compose
from lmresearch.pipeline import device_slots
from lmresearch.runs.folder import locked
from lmresearch.support.files import write_json
from lmresearch.support.machine import thread_count


def finished(tmp_path, *arguments, status=0):
    process = spawn("train", "-m", *arguments, cwd=tmp_path)
    out, err = process.communicate(timeout=200)
    assert process.returncode == status, err
    return out, [json.loads(file.read_text()) for file in tmp_path.glob("runs/*/result.json")]


def test_joblib_shares_out_the_cores_and_reports_failures(job, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    out, results = finished(
        tmp_path,
        *job,
        "hydra/launcher=joblib",
        "hydra.launcher.n_jobs=2",
        "model.order=0,2,3,3",
        status=1,
    )
    threads = [r["environment"]["threads"] for r in results if r["status"] == "finished"]
    assert len(threads) == 2 and max(threads) <= max(1, thread_count() // 2)
    assert out.count("finished") == 3 and out.count("failed") == 1


FATAL = """
import os, signal, time
from lmresearch.models.ngram import MLE
class Fatal(MLE):
    def fit(self, evidence):
        if evidence.order == 2 and not os.path.exists("mended"):
            os.kill(os.getpid(), signal.SIGKILL)
        return self
"""


@pytest.mark.parametrize("launcher", ["basic", "joblib hydra.launcher.n_jobs=2", "submitit_local"])
def test_a_killed_job_costs_only_itself(job, tmp_path, launcher):
    (tmp_path / "fatal.py").write_text(FATAL)
    sweep = *job, "smoothing=mle", "smoothing._target_=fatal.Fatal", "model.order=2,1,3"
    out, results = finished(tmp_path, *sweep, *f"hydra/launcher={launcher}".split(), status=1)
    assert {r["settings"]["model.order"]: r["status"] for r in results} == {
        1: "finished",
        2: "failed",
        3: "finished",
    }
    assert [line.split()[0] for line in out.splitlines()] == ["failed", "finished", "finished"]
    if launcher == "basic":
        (tmp_path / "mended").touch()
        _, again = finished(tmp_path, *sweep)
        assert sum(result in results for result in again) == 2 and len(again) == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_sweep_that_is_stopped_leaves_no_job_running(job, tmp_path, number):
    slow = FATAL.replace(
        "os.kill(os.getpid(), signal.SIGKILL)",
        "print('now', flush=True); [time.sleep(0.1) for _ in range(900)]",
    )
    (tmp_path / "fatal.py").write_text(slow)
    sweep = "smoothing=mle", "smoothing._target_=fatal.Fatal", "model.order=2,3"
    # A shell's background job ignores SIGINT, and would pass that on.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = spawn("train", "-m", *job, *sweep, cwd=tmp_path, preexec_fn=listen)
    assert "now\n" in process.stderr
    process.send_signal(number)
    assert "Traceback" not in process.communicate(timeout=60)[1]  # which waits for the worker too
    (file,) = tmp_path.glob("runs/*/result.json")
    assert json.loads(file.read_text())["status"] == "interrupted"


def test_a_run_that_no_process_is_writing_is_listed_as_failed(train):
    run = train()
    write_json(run.folder / "result.json", run.result | {"status": "running"})
    with locked(run.folder):
        assert "- running" in cli("leaderboard", run.folder).out
    assert "- failed" in cli("leaderboard", run.folder).out


def test_submitit_requeues_a_pre_empted_job_which_resumes(job, tmp_path):
    (tmp_path / "preempted.py").write_text("""
import os, signal
from lmresearch.models.neural import Elman
class Body(Elman):
    def forward(self, tokens, state):
        if self.training and tokens.shape == (4, 8):
            with open("steps", "a") as file:
                file.write(f"{os.getpid()}\\n")
            if len(open("steps").readlines()) == 5:
                os.kill(os.getpid(), signal.SIGTERM)
                os.kill(os.getpid(), signal.SIGUSR2)
        return super().forward(tokens, state)
""")
    _, (result,) = finished(
        tmp_path,
        *job,
        *TINY,
        "hydra/launcher=submitit_local",
        "model=rnn",
        "model._target_=preempted.Body",
        "trainer.max_steps=9",
    )
    processes = (tmp_path / "steps").read_text().split()
    assert result["status"] == "finished" and (len(processes), len(set(processes))) == (9, 2)


def test_optuna_minimises_validation_bits_per_byte(job, tmp_path):
    search = (
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_trials=6",
        "hydra.sweeper.n_jobs=1",
        "hydra.sweeper.sampler.seed=0",
    )
    _, results = finished(
        tmp_path, *job, *search, "smoothing=add_k", "smoothing.k=tag(log,interval(0.0001,1))"
    )
    best = min(result["valid"]["bits_per_byte"] for result in results)
    assert (
        len(results) == 6
        and str(best) in (tmp_path / "runs/.sweeps/optimization_results.yaml").read_text()
    )


@pytest.mark.parametrize(
    "name", [name for name in options("experiment") if name.startswith("sweep")]
)
def test_a_shipped_sweep_is_one_command(name, job):
    done = cli("train", f"experiment={name}", *job, "dry_run=true", "seed=0", "model.order=2")
    assert done.status == 0 and done.out.count("planned") >= 6


MIXTURES = ["ptb_best", "wikitext2_best"]


@pytest.mark.parametrize("name", MIXTURES)
def test_a_mixed_experiment_trains_when_its_parts_are_shrunk(name, train):
    parts = compose([f"experiment={name}"])["model"].settings["parts"]
    shrunk = [f"{part} model.width=16 trainer.max_steps=2" for part in parts]
    result = train(f"experiment={name}", f"model.parts={shrunk}").result
    assert len(result["parts"]) == len(parts) and result["protocol"]["adaptive"]


@pytest.mark.parametrize(
    "name", [n for n in options("experiment") if not n.startswith(("sweep", "auto", *MIXTURES))]
)
def test_an_experiment_trains_when_shrunk(name, train):
    small = (
        "model.width=48",
        "model.layers=1",
        "trainer.batch_size=2",
        "trainer.sequence_length=8",
        "target_parameters=null",
    )
    assert train(f"experiment={name}", *small, "trainer.max_steps=2").result["steps"] == 2


@pytest.mark.parametrize("per_device", [1, 2])
def test_parallel_jobs_take_turns_on_the_gpus(tmp_path, monkeypatch, per_device):
    monkeypatch.setattr(device_slots, "_gpu_count", lambda: 2)
    current = threading.local()
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: setattr(current, "device", index))
    job, running, seen = compose(["model=rnn", f"trainer.jobs_per_device={per_device}"]), [], []
    full = threading.Barrier(2 * per_device, timeout=20)

    def work(_):
        with device_slots.on_a_free_device(job, tmp_path):
            running.append(device := current.device)
            full.wait()
            seen.append(sorted(running))
            time.sleep(0.05)
            full.wait()
            running.remove(device)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert seen == [[0] * per_device + [1] * per_device] * 8


def test_each_job_gets_the_variables_that_hydra_sets_for_it(job, tmp_path):
    (tmp_path / "fatal.py").write_text(
        FATAL.replace("evidence.order == 2", "os.environ['JOB'] == 'v1'")
    )
    sweep = "smoothing=mle", "smoothing._target_=fatal.Fatal", "model.order=1,2"
    _, results = finished(
        tmp_path, *job, *sweep, "+hydra.job.env_set.JOB=v${hydra.job.num}", status=1
    )
    (failed,) = (result for result in results if result["status"] == "failed")
    assert failed["settings"]["model.order"] == 2 and "signal 9" in failed["error"]
