"""When two jobs are one run, and what a fork or a resumed run is."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import TINY, cli, curves, interrupted_at, rows, trained

import lmresearch
from lmresearch.config.resolve import CONFIGS

RNN = "model=rnn", *TINY, "trainer.max_steps=20"
HASHES = """
from lmresearch.config.compose import compose
from lmresearch.models.estimator import estimator_of
from lmresearch.pipeline.identity import classes_of, code_hash
from lmresearch.pipeline import source_code
import sys
jobs = {name: classes_of(estimator_of(compose([f"model={name}"]))) for name in ("ngram", "lstm")}
def hashes():
    source_code._modules.cache_clear(), source_code._read_ours.cache_clear()
    return {name: code_hash(classes) for name, classes in jobs.items()}
before = hashes()
for name in sys.argv[1:]:
    file = source_code.PACKAGE / name
    file.write_text((text := file.read_text()) + "EDITED = 1")
    print(*(name for name, value in hashes().items() if value != before[name]))
    file.write_text(text)
"""


def test_the_hash_covers_the_code_that_a_job_imports_and_only_that(tmp_path):
    restarted = {
        "models/ngram/smoothing.py": "ngram",
        "models/neural/fast/softmax.py": "lstm",
        "models/neural/fast/foreach.py": "lstm",
        "training/trainer.py": "lstm",
        "evaluation/residual.py": "ngram lstm",
        "tokenizers/splitting.py": "ngram lstm",
        "models/neural/attention.py": "",
        "models/ngram/arpa.py": "",
        "tokenizers/bpe.py": "",
        "leaderboard/boards.py": "",
    }
    shutil.copytree(Path(lmresearch.__file__).parent, tmp_path / "lmresearch")
    shutil.copytree(CONFIGS, tmp_path / "configs")
    command = [sys.executable, "-c", HASHES, *restarted]
    out = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert dict(zip(restarted, out.splitlines(), strict=True)) == restarted


def test_reading_text_byte_for_byte_is_another_run(job):
    assert trained(*job).folder != trained(*job, "data.tidy=false").folder


def test_threads_count_only_under_a_budget_in_seconds(job):
    folders, threads = [], torch.get_num_threads()
    for count in 1, 2:
        torch.set_num_threads(count)
        folders += [trained(*job, *RNN, *more).folder for more in ([], ["trainer.max_seconds=9"])]
    torch.set_num_threads(threads)
    assert folders[0] == folders[2] and folders[1] != folders[3]


def test_a_run_follows_its_corpus_to_a_new_place(job, text_file, tmp_path):
    run = trained(*job, f"data.path={shutil.copy(text_file, tmp_path / 'old.txt')}")
    moved = shutil.move(tmp_path / "old.txt", tmp_path / "new.txt")
    assert trained(*job, f"data.path={moved}").folder == run.folder
    assert lmresearch.load(run.folder).evaluate().items() <= run.result["test"].items()


def test_a_fork_validates_as_a_fresh_run_does(job):
    parent = trained(*job, *RNN, "trainer.validation_tokens=20")
    fork = lmresearch.resume(parent.folder, ["trainer.max_steps=100"])
    steps = [step for step, _ in curves(fork.folder)["valid/bits_per_token"]]
    assert [step for step in steps if 20 < step <= 100] == [*range(30, 101, 10)]


def test_the_forks_of_several_seeds_are_one_row(job, tmp_path):
    for seed in range(3):
        cli("resume", trained(*job, *RNN, f"seed={seed}").folder, "trainer.max_steps=30")
    found = {(row["seeds"], "fork" in row["flags"]) for row in rows(tmp_path)}
    assert len(rows(tmp_path)) == 2 and found == {(3, True), (3, False)}


def test_a_fork_that_never_beats_its_parent_says_so_and_so_does_its_mixture(job, tmp_path):
    parent = trained(*job, *RNN)
    worse = "trainer.max_steps=24", "optimizer.adamw_lr=1", "trainer.schedule=constant"
    fork = lmresearch.resume(parent.folder, worse)
    first, second = rows(fork.folder, parent.folder)
    assert first["runs"] == [str(parent.folder)] and "parent-weights" in second["flags"]
    mixture = lmresearch.mix([trained(*job), fork], tmp_path / "mixed")
    assert {"fork", "parent-weights"} <= {*rows(mixture.folder)[0]["flags"]}


@pytest.mark.parametrize("change", [[], ["trainer.log_every_steps=2"], ["trainer.device=auto"]])
def test_resuming_on_other_hardware_stays_in_the_folder(job, tmp_path, monkeypatch, change):
    with interrupted_at(9):
        cli("train", *job, *RNN, "trainer.max_seconds=99", "trainer.checkpoint_every_steps=4")
    (folder,) = tmp_path.glob("runs/*")
    monkeypatch.setattr("lmresearch.training.device.cpu_name", lambda: "other")
    run = lmresearch.resume(folder, change)
    assert (run.folder, run.result["steps"]) == (folder, 20)
    assert run.result["identity"]["group"] == run.result["identity"]["run"]


def test_the_python_api_leaves_the_process_as_it_found_it(job, mine):
    program = """
import gc, logging, os, random, signal, sys, warnings
import numpy as np, torch
def state():
    return dict(
        environment=dict(os.environ), path=[*sys.path], argv=[*sys.argv], folder=os.getcwd(),
        random=random.getstate(), numpy=np.random.get_state()[1].tolist(), errors=np.geterr(),
        torch=torch.get_rng_state().tolist(), threads=torch.get_num_threads(),
        grad=torch.is_grad_enabled(), gc=gc.get_threshold(), logs=[*logging.root.handlers],
        signals=[signal.getsignal(s) for s in signal.valid_signals()], hook=sys.unraisablehook,
    )
torch.set_grad_enabled(False)
before = state()
import lmresearch
run = lmresearch.train(sys.argv[1:], "mine")
run.sample(), run.evaluate()
parent = lmresearch.train([*sys.argv[1:], "model=gru"], "mine")
lmresearch.resume(parent.folder, ["trainer.max_steps=30"])
lmresearch.train([*sys.argv[1:], "model=hybrid"], "mine")
assert "torch._dynamo" not in sys.modules  # which takes seconds to import
print([key for key, value in state().items() if value != before[key]])
"""
    source = "from lmresearch.models.neural import Elman\nclass Mine(Elman): ..."
    command = [sys.executable, "-c", program, *job, *RNN, mine("model", "own", "Mine", source)[2]]
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("TORCH", "TRITON", "HYDRA"))}
    assert subprocess.check_output(command, text=True, env=clean) == "[]\n"


def test_a_folder_is_named_by_what_was_typed_and_found_again_under_other_words(train):
    run = train("smoothing=katz", "model.order=3", "name=my run/é")
    assert run.folder.name[:-11] == "text-word-ngram-my_run_-prose.txt-katz-order3"
    assert train("smoothing=katz", "model.order=3", "model.across_lines=false").folder == run.folder
