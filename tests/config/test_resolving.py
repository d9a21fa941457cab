from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest
import yaml
from helpers import TINY, cli, options, rows, trained

from lmresearch import UserError
from lmresearch.config.compose import compose
from lmresearch.config.resolve import CONFIGS

ROWS = {  # the batch size and the length of a training row
    "controlled": (32, 64),
    "ptb_awd_lstm": (64, 70),
    "ptb_dan": (256, 8),
    "ptb_example": (20, 35),
    "ptb_fast": (48, 32),
    "ptb_ffnn": (256, 8),
    "ptb_lstm": (64, 32),
    "ptb_rnn": (64, 32),
    "ptb_transformer": (32, 64),
    "shakespeare_fast": (64, 48),
    "shakespeare_gpu": (64, 256),
    "shakespeare_nanogpt": (12, 64),
    "shakespeare_transformer": (24, 64),
    "sweep_architectures": (32, 64),
    "text8_transformer": (64, 512),
    "wikitext103_transformer": (64, 1024),
    "wikitext2_awd_lstm": (64, 70),
    "wikitext2_lstm": (64, 32),
}


@pytest.mark.parametrize("name", options("experiment"))
def test_every_experiment_resolves_to_what_its_file_says(name):
    done = cli("train", f"experiment={name}", "--cfg", "job")
    assert not done.err
    job = yaml.safe_load(done.out)
    written = yaml.safe_load((CONFIGS / f"experiment/{name}.yaml").read_text())
    scoped = [v for k, v in written.get("only_for", {}).items() if k in job["choices"].values()]
    for groups in written, *scoped:
        for group in groups.keys() & job["choices"].keys():
            assert {key: job[group][key] for key in groups[group]} == groups[group]
            assert not {f"{group}.{key}" for key in groups[group]} & {*job["unused"]}
    if "optimizer" in job:
        assert (job["trainer"]["batch_size"], job["trainer"]["sequence_length"]) == ROWS[name]


def test_cfg_job_prints_the_job_that_runs(job):
    arguments = *job, *TINY, "model=transformer", "model.dropout=0.1", "trainer.max_steps=2"
    arguments = *arguments, "optimizer.adamw_weight_decay=0.1", "trainer.validation_tokens=99"
    shown = yaml.safe_load(cli("train", *arguments, "--cfg", "job", "--resolve").out)
    stored = yaml.safe_load((trained(*arguments).folder / "config.yaml").read_text())
    assert shown | {"format_version": 2} == stored
    assert shown["model"]["context"] == 8 and "smoothing" not in shown
    assert (
        yaml.safe_load(cli("train", *arguments, "-c", "job", "-p", "model").out) == shown["model"]
    )


def test_a_job_cannot_be_changed():
    job = compose([])
    with pytest.raises(FrozenInstanceError):
        job.seed = 1
    with pytest.raises(TypeError):
        job["model"].settings["order"] = 2


@pytest.mark.parametrize(
    ("setting", "base"),
    [
        ("smoothing=katz", "model=gru"),
        ("optimizer=sgd", "model=ngram"),
        ("seed=3", "model=ngram"),
        ("tokenizer.vocab_size=9999", "model=ngram"),
        ("target_parameters=1000", "model=ngram"),
        ("data.context=line", "model=ngram"),
        ("model.across_lines=true", "data.context=line"),
        ("model.width=64", "model=rnn target_parameters=3000"),
        ("trainer.decay=0.3", "model=rnn trainer.schedule=constant"),
        ("trainer.plateau_factor=0.5", "model=rnn"),
        ("trainer.default_epochs=3", "model=rnn"),
        ("trainer.sequence_length=9", "model=transformer model.context=4"),
    ],
)
def test_a_setting_without_effect_gets_a_note_and_no_second_run(job, tmp_path, setting, base):
    arguments, key = (*job, *TINY, "trainer.max_steps=2", *base.split()), setting.partition("=")[0]
    done = cli("train", *arguments, setting)
    assert any(line.startswith("Note") and key in line for line in done.err.splitlines())
    assert trained(*arguments).folder == Path(done.out.split()[0])
    assert f"{key}=" not in cli("leaderboard", tmp_path).out and len(rows(tmp_path)) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{ngarm: {model: {order: 2}}}", "Did you mean only_for.ngram"),
        ("{ngram+wrod: {model: {order: 2}}}", "Did you mean only_for.word"),
        ("{lstm: {modle: {width: 2}}}", "Did you mean only_for.lstm.model"),
        ("{ngram: {model: {ordr: 2}}}", "Did you mean model.order"),
        ("{ngram: 3}", "must hold groups"),
    ],
)
def test_a_mistake_under_only_for_is_an_error(tmp_path, content, message):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/x.yaml").write_text(f"# @package _global_\nonly_for: {content}")
    with pytest.raises(UserError, match=message):
        compose(["experiment=x"], tmp_path)


def test_an_experiments_values_hold_for_its_own_options_and_yield_to_the_command_line():
    def setting(key, *overrides):
        return compose(["experiment=ptb_example", *overrides]).flat_settings()[key]

    assert (setting("optimizer.lr"), setting("optimizer.lr", "optimizer.lr=3")) == (20, 3)
    assert setting("optimizer.lr", "optimizer=adamw") < 0.1
    assert (setting("model.width"), setting("model.width", "model=transformer")) == (200, 128)


def test_the_users_configs_come_first_and_their_keys_are_checked(tmp_path):
    (tmp_path / "experiment").mkdir()
    file = Path(tmp_path / "experiment/ptb_example.yaml")
    file.write_text("# @package _global_\nmodel: {order: 2}\n")
    assert compose(["experiment=ptb_example"], tmp_path)["model"].settings["order"] == 2
    file.write_text("# @package _global_\ntrainer: {max_stepz: 2}\n")
    with pytest.raises(UserError, match=r"Did you mean trainer\.max_steps"):
        compose(["experiment=ptb_example"], tmp_path)
