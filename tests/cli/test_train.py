import json
import shutil
import time

import pytest
import torch
from helpers import TINY, cli, curves

import lmresearch


def results(tmp_path):
    return [json.loads(file.read_text()) for file in tmp_path.glob("runs/*/result.json")]


def test_any_tokenizer_with_any_model(job, tmp_path):
    sweep = "tokenizer=char,word,bpe", "model=ngram,ffnn,dan,rnn", "trainer.max_steps=10"
    assert cli("train", *job, *sweep, *TINY, "-m").status == 0
    assert len(results(tmp_path)) == 12
    assert all(r["test"]["perplexity"] < r["vocab_size"] for r in results(tmp_path))
    assert all(curves(folder)["train/perplexity"] for folder in tmp_path.glob("runs/text-*"))
    assert "text-bpe-dan" in cli("leaderboard", tmp_path).out


def test_jobs_that_differ_in_an_ignored_setting_run_once(job, tmp_path):
    done = cli(
        "train", "-m", *job, *TINY, "model=ngram,rnn", "model.order=3,5", "trainer.max_steps=2"
    )
    assert sorted(r["model"] for r in results(tmp_path)) == ["ngram", "ngram", "rnn"]
    assert "model=rnn does not read model.order" in done.err


def test_a_sweep_outlives_its_failures_and_reports_them(job, tmp_path):
    done = cli(
        "train",
        "-m",
        *job,
        *TINY,
        "model=rnn",
        "optimizer=sgd",
        "optimizer.lr=1e9,0.5,-1,1",
        "trainer.max_steps=20",
    )
    assert done.status == 1 and "4 jobs: 1 diverged, 2 finished, 1 failed" in done.err
    stored = {r["status"]: r.get("error") for r in results(tmp_path)}
    assert "diverged at step" in stored["diverged"] and "optimizer.lr=-1" in stored["failed"]
    assert len(results(tmp_path)) == 4 and "Traceback" not in done.err


def test_a_job_gives_the_same_numbers_alone_and_in_a_sweep(job, train, tmp_path):
    cli("train", "-m", *job, *TINY, "model=gru", "seed=1,2", "trainer.max_steps=5")
    alone = train(
        *TINY, "model=gru", "seed=2", "trainer.max_steps=5", f"output_dir={tmp_path / 'x'}"
    )
    assert [r["test"] for r in results(tmp_path) if r["seed"] == 2] == [alone.result["test"]]


@pytest.mark.parametrize("flags", [[], ["-m"]])
@pytest.mark.parametrize("name", ["a,b=c [1] (é).txt", "2024", "it's ${x}\\"])
def test_ordinary_names_work(job, text_file, tmp_path, monkeypatch, name, flags):
    monkeypatch.chdir(tmp_path)
    shutil.copy(text_file, name)
    assert cli("train", *flags, *job, f"data.path={name}", f"name={name}").status == 0
    assert results(tmp_path)[0]["name"] == name


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        ("data.path=missing.txt", "does not exist"),
        ("data.path=null", "data.path=FILE"),
        ("model=lsmt", "Choose from: arpa, auto, dan"),
        ("modle=lstm", "Did you mean model?"),
        ("model.ordr=3", "Did you mean model.order?"),
        ("model.order=0", ">= 1"),
        ("model.order=1000", "<= 100"),
        ("model.order=three", "Expected int"),
        ("model.order=2,3", "add -m"),
        ("model.order=[", "Quote"),
        ("model.path=x.arpa", "model=arpa"),
        ("model.min_counts=[2,1]", "never fall"),
        ("tokenizer.split=words", "whitespace or punctuation"),
        ("smoothing=interpolation smoothing.weights=[1]", "6 numbers"),
        ("seed=x", "Expected int"),
        ("data.encoding=nope", "not an encoding"),
        ("model=null", "not an option"),
        ("tokenizer=[char,word]", "with -m"),
        ("model=rnn trainer.device=cuda:999", "not valid"),
        ("lstm", "KEY=VALUE"),
        ("model=lstm model.dropout=1", "< 1"),
        ("model=lstm model.width=60000 model.layers=200", "GB of memory"),
        ("model=transformer model.heads=5", "multiple"),
        pytest.param(
            "model=rnn trainer.device=cuda",
            "Ask for cpu",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_a_mistake_gets_one_short_message(job, mistake, advice):
    done = cli("train", *job, *mistake.split())
    message = done.err.splitlines()[-1]
    assert done.status == 1 and message.startswith("Error: ") and advice in message
    others = done.err.splitlines()[:-1]
    assert all(
        line.startswith(("Starting", "Device:", "train:", "valid:", "test:")) for line in others
    )
    assert len(message) < 300 and not done.out


def test_a_dry_run_fits_widths_and_trains_nothing(job, tmp_path):
    done = cli(
        "train",
        "-m",
        *job,
        "model=ffnn,lstm,transformer",
        "target_parameters=500000",
        "dry_run=true",
    )
    sizes = [
        int(line.split("parameters=")[1].split()[0].replace(",", ""))
        for line in done.out.splitlines()
    ]
    assert sizes == pytest.approx([500_000] * 3, rel=0.1) and not results(tmp_path)


def test_a_dry_run_leaves_out_the_steps_that_a_budget_in_seconds_leaves_open(job):
    done = cli("train", *job, "model=lstm", "trainer.max_seconds=5", "dry_run=true")
    assert "parameters=" in done.out and "steps" not in done.out and "inf" not in done.out


def test_an_interrupt_inside_a_finaliser_is_not_lost(monkeypatch):
    class Finaliser:
        def __del__(self):
            raise KeyboardInterrupt

    def train(arguments):
        Finaliser()
        for _ in range(500):
            time.sleep(0.01)

    monkeypatch.setattr("lmresearch.cli.train", train)
    stopped = cli("train")
    assert stopped.status == 130 and "Traceback" not in stopped.err


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("lr=0.01", "optimizer.lr?"), ("--model lstm", "model=VALUE"), ("--dry-run", "dry_run=VALUE")],
)
def test_a_setting_in_the_wrong_form_gets_the_right_one(job, typed, meant):
    done = cli("train", *job, *typed.split())
    assert done.status == 1 and meant in done.err


def test_python_takes_one_string_for_a_list_and_a_run_for_its_folder(train):
    run = train()
    assert [filler["word"] for filler in run.cloze("The ___ sees a dog.", "cat")] == ["cat"]
    assert run.tokenize("The cat") == ["The cat"]
    assert lmresearch.resume(run, "name=mine").result["name"] == "mine"
