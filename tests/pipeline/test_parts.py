"""Models that train other runs as their parts: `model=mixture` and `experiment=auto`."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest
from helpers import TINY, cli, interrupted_at, prose, rows, trained

import lmresearch
from lmresearch.config.compose import compose
from lmresearch.models.mixture import Auto, Mixture, auto
from lmresearch.training import Trainer

LSTM = " ".join(["model=lstm", *TINY, "trainer.max_steps=6"])
PLAN = {"networks": 2, "width": 16, "dropout": 0.1, "seconds": 0.2, "epochs": 1, "dynamic": True}


def mixture(*parts):
    return "model=mixture", f"model.parts={[*parts]}"


def test_a_mixture_trains_its_parts_as_ordinary_runs_and_is_what_mix_makes(job, train, tmp_path):
    job = *job, "seed=3"
    run = trained(*job, *mixture("model.order=2", f"{LSTM} seed=1"), "model.cache=true")
    parts = [trained(*job, "model.order=2"), trained(*job, *LSTM.split(), "seed=3001")]
    assert run.result["parts"] == [part.folder.name for part in parts]
    assert len(rows(tmp_path)) == 3
    mixed = lmresearch.mix(parts, tmp_path / "mixed", cache=True)
    assert all(run.result[s] == pytest.approx(mixed.result[s]) for s in ("valid", "test"))


def test_the_parts_read_the_text_that_the_mixture_read(text_file, tmp_path):
    file, fit = shutil.copy(text_file, tmp_path / "text.txt"), Mixture.fit

    def fit_after_an_edit(*arguments):
        file.unlink()
        file.write_text(prose(600, seed=5))
        return fit(*arguments)

    job = "data=text", f"data.path={file}", f"output_dir={tmp_path}"
    with mock.patch.object(Mixture, "fit", fit_after_an_edit):
        run = trained(*job, *mixture("model.order=2", "model.order=3"))
    assert run.part("part-1").result["identity"]["texts"] == run.result["identity"]["texts"]


def test_a_part_of_the_users_own_is_imported_on_resuming_only_if_trusted(
    job, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    source = "from lmresearch.models.neural import LSTM\nclass Mine(LSTM): pass"
    (tmp_path / "own_part.py").write_text(source)
    with interrupted_at(3):
        lmresearch.train([*job, *mixture("model=ngram", f"{LSTM} model._target_=own_part.Mine")])
    (folder,) = tmp_path.glob("runs/*-mixture-*")
    assert "--trust own_part" in cli("resume", folder).err
    assert lmresearch.resume(folder, trust=["own_part"]).sample("The", 3).startswith("The")


def test_a_change_to_a_parts_config_makes_a_new_mixture(job, tmp_path):
    (file := tmp_path / "experiment/mine.yaml").parent.mkdir()
    folders = set()
    for order in 2, 3, 3:
        file.write_text(f"# @package _global_\nmodel: {{order: {order}}}")
        parts = mixture("model.order=1", "experiment=mine")
        folders.add(trained("--config-dir", tmp_path, *job, *parts).folder)
    assert len(folders) == 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (mixture("model=ngram"), "two parts, or of one with model.cache=true"),
        (mixture("model=ngram", "model=lstm model.wdith=3"), "Did you mean model.width"),
        (mixture("model=ngram", "tokenizer=char"), "cannot set tokenizer"),
        (("tokenizer=bpe", *mixture("tokenizer=char", "model=ngram")), "cannot set tokenizer"),
        (mixture("model=ngram", "hydra.searchpath=[]"), "cannot set hydra"),
        (mixture("model=ngram", "model=mixture"), "cannot have parts of its own"),
        (("model=auto",), "needs a budget"),
    ],
)
def test_a_mistake_shows_before_any_part_is_trained(job, tmp_path, overrides, message):
    done = cli("train", *job, *overrides)
    assert done.status == 1 and message in done.err
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("command", ["train", "resume"])
def test_auto_keeps_its_plan_and_its_finished_parts_when_it_resumes(job, tmp_path, command):
    job = *job, "experiment=auto", "trainer.device=cpu"
    with mock.patch.object(Auto, "_plan", lambda *_: PLAN), interrupted_at(1):
        lmresearch.train(job)
    (folder,) = tmp_path.glob("runs/*-auto-*")
    assert json.loads((folder / "result.json").read_text())["status"] == "interrupted"
    done = cli(command, *(job if command == "train" else [folder]))
    assert done.out.splitlines()[0] == str(folder) and "2 LSTMs, each of width 16" in done.err
    assert done.err.count("Already finished") == 1 and done.err.count("Resuming") == 2
    run = lmresearch.load(folder)
    assert run.result["tokenizer"] == "char" and [r["seeds"] for r in rows(tmp_path)].count(2) == 1
    assert run.evaluate()["bits"] == pytest.approx(run.result["test"]["bits"])
    with mock.patch.object(Trainer, "fit", side_effect=AssertionError):
        assert trained(*job).folder == folder


def test_auto_without_time_for_a_network_says_so_and_keeps_a_given_tokenizer(job):
    done = cli("train", *job, "experiment=auto", "trainer.max_seconds=0.1", "tokenizer=word")
    assert "tokenizer=word" in done.err and "A network would need" in done.err
    assert len(lmresearch.load(done.out.splitlines()[0]).result["parts"]) == 1


def test_caches_keep_to_the_line_although_an_n_gram_does_not_read_that_setting(job):
    job = *job, *mixture("model=ngram"), "model.cache=true"
    runs = trained(*job), trained(*job, "data.context=line")
    assert [run.model.by_line for run in runs] == [False, True]
    assert runs[0].result["test"]["bits"] != runs[1].result["test"]["bits"]


def test_a_dry_run_of_auto_says_what_it_would_choose(job, tmp_path):
    done = cli("train", *job, "experiment=auto", "dry_run=true")
    assert done.out.startswith("text-char-auto") and "Chosen for 120 s" in done.err
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("tokens", [20_000, 3_000_000, 100_000_000])
def test_a_larger_budget_gets_more_of_a_model_and_no_plan_exceeds_its_budget(train, tokens):
    tokenizer, lstm = train("tokenizer=char").tokenizer, compose(["tokenizer=char", "model=lstm"])
    work = []
    for seconds in 12, 20, 60, 600, 6000, 36_000:
        estimator = Auto.of(compose(["experiment=auto", f"trainer.max_seconds={seconds}"]))
        estimator._held_out_share = 1 / 9
        with mock.patch.object(auto, "measured_flops", lambda: 1e11):
            plan = estimator._plan(tokenizer, np.zeros(tokens, np.uint8), lstm)
        work.append(plan["networks"] * plan.get("seconds", 0))
        assert work[-1] < seconds and plan.get("epochs", 0) <= estimator.max_epochs
    assert work == sorted(work) and work[0] < work[-1] and (work[0] or tokens > 20_000)


def test_a_damaged_result_of_a_part_is_noticed_and_mended(train):
    settings = "model=mixture", "model.parts=['model.order=1','model.order=2']"
    (file := train(*settings).folder / "part-1/result.json").write_text("{")
    assert train(*settings).evaluate() and file.read_text() != "{"
