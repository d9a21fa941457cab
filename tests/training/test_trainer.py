import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
import torch
from helpers import TINY, curves, interrupted_at, options, spawn
from safetensors import SafetensorError
from safetensors.torch import load_file

import lmresearch
from lmresearch.config.compose import compose
from lmresearch.support.errors import Diverged
from lmresearch.training import Trainer, TrainerSettings
from lmresearch.training.settings import interpolated

LSTM = "model=lstm", *TINY
SAMPLED = "head.samples=3"  # the test text has too few words for the default


def weights(run):
    return load_file(run.folder / "model.safetensors")


def identical(a, b):
    return all(torch.equal(a[name], b[name]) for name in a)


def test_the_seed_decides_the_numbers(train, tmp_path):
    a, b, c = (
        train(*LSTM, "trainer.max_steps=10", f"seed={seed}", f"output_dir={tmp_path / str(i)}")
        for i, seed in enumerate([1, 1, 2])
    )
    assert a.result["test"] == b.result["test"] != c.result["test"]


def test_budgets(train):
    tokens = train().result["train_tokens"]
    assert train(*LSTM, "trainer.max_steps=7").result["steps"] == 7
    assert (
        train(*LSTM, "trainer.batch_size=64", "trainer.max_epochs=2").result["train_tokens"]
        == 2 * tokens
    )
    timed = train(
        *LSTM, "trainer.max_seconds=0.3", "trainer.patience=null", "trainer.log_every_steps=1"
    )
    rates = [rate for _, rate in curves(timed.folder)["train/lr"]]
    assert timed.result["train_seconds"] >= 0.3 and min(rates) >= 0


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("constant", [0.5, 1, 1, 1]), ("linear", [0.5, 1, 0.6, 0.2]), ("cosine", [0.5, 1, 0.6, 0.2])],
)
def test_schedules(schedule, expected):
    overrides = f"schedule={schedule}", "warm_up=0.1", "decay=0.5", "final_lr_scale=0.2"
    settings = compose(["model=lstm", *(f"trainer.{o}" for o in overrides)])["trainer"].build(
        TrainerSettings
    )
    assert [settings.lr_scale(x, x) for x in (0.05, 0.5, 0.75, 1)] == pytest.approx(expected)


@pytest.mark.parametrize("name", options("optimizer"))
@pytest.mark.parametrize("head", ["head=exact", SAMPLED])
def test_every_optimizer_beats_the_unigram_model(train, name, head):
    run = train(*LSTM, head, f"optimizer={name}", "trainer.max_steps=120")
    assert run.result["valid"]["bits"] < 0.9 * train("model.order=1").result["valid"]["bits"]


@pytest.mark.parametrize("head", ["head=exact", SAMPLED])
@pytest.mark.parametrize("context", ["stream", "line"])
def test_accumulation_gives_the_gradient_of_the_whole_batch(train, context, head):
    job = (
        *LSTM,
        head,
        f"data.context={context}",
        "optimizer=sgd",
        "model.dropout=0",
        "trainer.precision=fp32",
        "trainer.batch_size=5",
    )
    whole, parts = (
        train(*job, "trainer.max_steps=8", f"trainer.micro_batches={n}") for n in (1, 3)
    )
    torch.testing.assert_close(weights(whole), weights(parts), atol=1e-5, rtol=1e-4)


def test_clipping_bounds_a_step(train):
    job = (
        *LSTM,
        "optimizer=sgd",
        "trainer.max_steps=1",
        "trainer.schedule=constant",
        "trainer.clip_norm=0.01",
    )
    a, b = (weights(train(*job, f"optimizer.lr={lr}")) for lr in (1, 2))
    assert sum((a[k] - b[k]).square().sum() for k in a).sqrt() == pytest.approx(0.01, rel=1e-3)


def test_overfitting_stops_early_lowers_the_rate_and_keeps_the_best(train):
    schedule = "trainer.schedule=plateau", "trainer.plateau_factor=0.9", "trainer.warm_up=0"
    run = train(
        *LSTM,
        *schedule,
        "data.train_fraction=0.02",
        "trainer.max_steps=5000",
        "trainer.validate_every_steps=20",
        "trainer.patience=3",
    )
    logged = curves(run.folder)
    step, best = min(logged["valid/bits_per_token"], key=lambda point: point[1])
    assert run.result["steps"] == step + 60 == run.result["best_step"] + 60
    assert run.result["valid"]["bits_per_token"] == pytest.approx(best)
    assert run.score_text(run.corpus_text("valid")).bits_per_token == pytest.approx(best)
    assert logged["train/lr"][-1][1] < 0.82 * logged["train/lr"][0][1]


def test_divergence_is_stored_as_such(train, tmp_path):
    with pytest.raises(Diverged, match=r"optimizer\.lr"):
        train(*LSTM, "optimizer=sgd", "optimizer.lr=1e9", "trainer.max_steps=50")
    (result,) = tmp_path.glob("runs/*/result.json")
    assert json.loads(result.read_text())["status"] == "diverged"


@pytest.mark.parametrize("fault", ["overflow", "full disk"])
def test_the_last_good_checkpoint_outlives_a_fault(train, tmp_path, monkeypatch, fault):
    settings = *LSTM, "trainer.max_steps=12", "trainer.validate_every_steps=4"
    unbroken, step = train(*settings, f"output_dir={tmp_path / 'unbroken'}"), Trainer._step

    def half_written(tensors, path, metadata):
        path.write_bytes(b"half")
        raise SafetensorError("No space left on device")

    def failing(self, *arguments):
        if self.progress.step == 6 and fault == "overflow":
            self.network.head.bias.data.fill_(torch.nan)
        elif self.progress.step == 6:
            patch.setattr("safetensors.torch.save_file", half_written)
        return step(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises((Diverged, OSError)):
        patch.setattr(Trainer, "_step", failing)
        train(*settings)
    (folder,) = tmp_path.glob("runs/*")
    assert lmresearch.load(folder).evaluate()["perplexity"] < 100
    assert identical(weights(train(*settings)), weights(unbroken))


@pytest.mark.parametrize(
    "variant",
    [
        "model=lstm trainer.average_decay=0.9",
        "model=transformer optimizer=adamw",
        "model=ffnn trainer.micro_batches=2",
        "model=gru data.context=line optimizer=sgd optimizer.momentum=0.5",
        f"model=lstm {SAMPLED}",
        f"model=transformer optimizer=adamw model.tied=false {SAMPLED}",
    ],
)
def test_a_resumed_run_ends_as_an_unbroken_one(train, tmp_path, monkeypatch, variant):
    job = (
        *TINY,
        *variant.split(),
        "data.train_fraction=0.06",
        "trainer.max_steps=20",
        "trainer.checkpoint_every_steps=7",
        "trainer.log_every_steps=3",
    )
    unbroken = train(*job, f"output_dir={tmp_path / 'unbroken'}")
    with interrupted_at(13):
        train(*job)
    resumed = train(*job)
    assert identical(weights(resumed), weights(unbroken))
    for tag in "train/bits_per_token", "valid/perplexity", "test/bits_per_byte":
        assert curves(resumed.folder)[tag] == curves(unbroken.folder)[tag]


def test_signals_lose_nothing(job, train, tmp_path):
    settings = (
        *LSTM,
        "trainer.max_steps=500",
        "trainer.patience=null",
        "trainer.checkpoint_every_steps=20",
    )
    unbroken, saved = train(*settings, f"output_dir={tmp_path / 'unbroken'}"), None
    folder = tmp_path / "runs" / unbroken.folder.name
    checkpoint = folder / "checkpoint.safetensors"
    for number, status in (signal.SIGTERM, "interrupted"), (signal.SIGKILL, "running"):
        process = spawn("train", *job, *settings)
        while process.poll() is None and not (
            checkpoint.exists() and checkpoint.stat().st_mtime_ns != saved
        ):
            time.sleep(0.005)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
        assert lmresearch.load(folder).result["status"] == status
        saved = checkpoint.stat().st_mtime_ns
    shutil.move(folder, tmp_path / "moved")
    assert identical(weights(lmresearch.resume(tmp_path / "moved")), weights(unbroken))


def settings_of(*overrides):
    return compose(["model=lstm", *overrides])["trainer"].build(TrainerSettings)


def test_the_cosine_is_half_a_period():
    settings = settings_of("trainer.schedule=cosine", "trainer.decay=1")
    assert settings.lr_scale(1 / 3, 1 / 3) == pytest.approx(0.75)


def test_dropout_is_interpolated_on_a_log_scale():
    settings = settings_of("trainer.dropout_by_bytes=[[100,0.4],[10000,0.0]]")
    assert [interpolated(settings.dropout_by_bytes, size) for size in (10, 1000, 10**6)] == [
        0.4,
        0.2,
        0,
    ]


def test_the_embeddings_decay_follows_the_text_unless_it_is_given(train):
    job = *LSTM, "trainer.max_steps=1", "optimizer.decay_by_bytes=[[1000000,0.25]]"
    runs = train(*job), train(*job, "optimizer.adamw_weight_decay=0")
    assert [run.result["settings"]["optimizer.adamw_weight_decay"] for run in runs] == [0.25, 0]


def test_an_untrained_network_is_the_unigram_model_and_its_loss_is_in_bits(train):
    still = "model.init_range=1e-9", "optimizer=sgd", "optimizer.lr=1e-30", "trainer.max_epochs=1"
    run = train(
        *LSTM,
        *still,
        "trainer.batch_size=64",
        "trainer.precision=fp32",
        "trainer.log_every_steps=999",
        "trainer.validate_every_steps=epoch",
    )
    unigram = train("model.order=1", "smoothing=add_k", "smoothing.k=1")
    for tag in "train/bits_per_token", "test/bits_per_token":
        assert curves(run.folder)[tag][0][1] == pytest.approx(
            curves(unigram.folder)[tag][0][1], rel=1e-4
        )


def test_the_weight_average_moves_by_one_minus_the_decay(train):
    def after(steps):
        run = train(
            *LSTM,
            "trainer.average_decay=0.1",
            "trainer.schedule=constant",
            f"trainer.max_steps={steps}",
        )
        tensors = load_file(run.folder / "checkpoint.safetensors")
        return tensors["averaged/head.bias"], tensors["weights/head.bias"]

    (before, _), (averaged, latest) = after(2), after(3)
    torch.testing.assert_close(averaged, 0.1 * before + 0.9 * latest)


def test_a_checkpoint_reaches_the_disk_before_it_replaces_the_last(train, monkeypatch):
    synced = []
    monkeypatch.setattr("os.fsync", lambda file: synced.append(Path(file.name).name))
    train(*LSTM, "trainer.max_steps=1")
    assert any(name.startswith(".checkpoint.safetensors") for name in synced)


def test_bf16_runs_without_its_instructions_and_ends_with_the_scores(job):
    settings = (
        *LSTM,
        "model.width=256",
        "trainer.precision=bf16",
        "trainer.max_steps=2",
        "trainer.batch_size=32",
    )
    process = spawn("train", *job, *settings, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    out, err = process.communicate()
    assert process.returncode == 0 and "bits/byte" in out and "leaked" not in err, err
