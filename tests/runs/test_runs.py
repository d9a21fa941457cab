import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from helpers import TINY, curves, prose, vouch_for
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams.hparams_plugin import HParamsPlugin
from werkzeug.test import Client

import lmresearch
from lmresearch import UserError
from lmresearch.pipeline import identity
from lmresearch.pipeline.source_code import parse
from lmresearch.training import Trainer

RNN = "model=rnn", *TINY, "trainer.max_steps=4"
METRICS = """tokens bytes bits bits_per_token perplexity residual_bits bits_per_byte unknown_rate
zero_probability_tokens text_sha256"""
FIELDS = """format_version status name data tokenizer model seed vocab_size parameters train_tokens
train_seconds environment"""


@pytest.mark.parametrize("model", [(), RNN], ids=["ngram", "rnn"])
def test_a_run_has_its_fields_and_curves_and_can_be_moved(
    train, text_file, tmp_path, monkeypatch, model
):
    shutil.copy(text_file, tmp_path / "copy.txt")
    monkeypatch.setenv("LMRESEARCH_CACHE", str(tmp_path / "cache"))
    run = train(f"data.path={tmp_path / 'copy.txt'}", *model)
    assert all(run.result[field] is not None for field in FIELDS.split())
    assert set(METRICS.split()) <= run.result["valid"].keys() & run.result["test"].keys()
    logged = curves(run.folder)
    assert {"train/bits_per_token", "train/perplexity", "_hparams_/session_start_info"} <= set(
        logged
    )
    for tag in (
        f"{s}/{m}"
        for s in ("valid", "test")
        for m in ("perplexity", "bits_per_token", "bits_per_byte")
    ):
        split, metric = tag.split("/")
        assert logged[tag][-1][1] == pytest.approx(run.result[split][metric])
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "copy.txt").unlink()
    moved = lmresearch.load(shutil.move(run.folder, tmp_path / "moved"))
    assert moved.next_token_probabilities("The 🐕").sum() == pytest.approx(1)


def test_nothing_is_learnt_from_held_out_text(train, tmp_path):
    runs = []
    for word in "zebra", "yak":
        (tmp_path / word).write_text(f"{word} {word}\n" * 9)
        runs.append(train(f"data.test_path={tmp_path / word}"))
    assert runs[0].result["tokenizer_sha256"] == runs[1].result["tokenizer_sha256"]
    assert runs[0].result["test"]["unknown_rate"] == pytest.approx(2 / 3)


def test_identity(train, tmp_path):
    first = train(*RNN)
    for same in (
        "name=x",
        "trainer.checkpoint_every_steps=2",
        "smoothing=mle",
        "model.order=9",
        "trainer.device=cpu",
    ):
        assert train(*RNN, same).result["train_seconds"] == first.result["train_seconds"]
    assert lmresearch.load(first.folder).result["name"] == "x"
    for other in "seed=1", "optimizer.lr=0.5", "data.context=line", "tokenizer.min_count=3":
        assert train(*RNN, other).folder != first.folder
    assert train(*RNN, "seed=1").result["identity"]["group"] == first.result["identity"]["group"]


def test_new_text_under_an_old_name_and_date_is_a_new_run(train, tmp_path):
    results = []
    for animal in "cat", "rat":
        (tmp_path / "a.txt").write_text(prose(100).replace("cat", animal))
        os.utime(tmp_path / "a.txt", (0, 0))
        results.append(train(f"data.path={tmp_path / 'a.txt'}").tokenizer.tokens.tolist())
    assert b"cat" in results[0] and b"cat" not in results[1]


def test_only_code_counts_in_the_code_hash():
    plain = parse("def f():\n    return 1\n").syntax
    assert parse('def f():\n    """Doc."""\n    return (1)  # one\n').syntax == plain
    assert parse("def f():\n    return 2\n").syntax != plain


def test_changed_code_starts_anew_and_resume_goes_by_folder(train, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(Trainer, "_validate", lambda *_: exec("raise RuntimeError"))
        train(*RNN)
    (old,) = tmp_path.glob("runs/*")
    monkeypatch.setattr(identity, "code_hash", lambda *_: "other")
    new = train(*RNN)
    assert new.folder != old and f"lmresearch resume {old}" in capsys.readouterr().err
    result = lmresearch.resume(old).result
    assert result["status"] == "finished" and len(result["earlier_code"]) == 1
    assert result["identity"]["group"] != new.result["identity"]["group"]


def test_a_larger_budget_forks_the_run(train):
    parent = train(*RNN)
    child = lmresearch.resume(parent.folder, ["trainer.max_steps=9"])
    assert (child.result["steps"], child.result["parent"]["run"]) == (9, parent.folder.name)
    assert lmresearch.load(parent.folder).result == parent.result
    assert lmresearch.resume(child.folder).folder == child.folder
    assert train(*RNN, "trainer.max_steps=9").folder != child.folder
    for change in "model.width=32", "trainer.batch_size=8", "seed=1", "trainer.validation_tokens=9":
        with pytest.raises(UserError, match="changes the model"):
            lmresearch.resume(parent.folder, [change, "trainer.max_steps=9"])
    for change in "optimizer.lr=0.5", "trainer.max_steps=3":
        with pytest.raises(UserError, match="leaves nothing"):
            lmresearch.resume(parent.folder, [change])


def test_a_fork_has_its_patience_back(train):
    impatient = "trainer.patience=1", "trainer.validate_every_steps=1", "trainer.max_steps=50"
    parent = train(*RNN, *impatient, "optimizer=sgd", "optimizer.lr=1e-30")
    assert parent.result["steps"] == 2
    assert lmresearch.resume(parent.folder, ["optimizer.lr=0.1"]).result["steps"] > 2


def test_changed_held_out_text_is_noticed(train, tmp_path):
    (tmp_path / "test.txt").write_text(prose(9))
    run = train(*RNN, f"data.test_path={tmp_path / 'test.txt'}")
    (tmp_path / "test.txt").write_text(prose(10))
    for use in run.evaluate, lambda: lmresearch.resume(run.folder, ["trainer.max_steps=9"]):
        with pytest.raises(UserError, match="The corpus"):
            use()


@pytest.mark.parametrize("name", ["ptb", "wikitext2"])
def test_a_named_corpus_scores_its_own_test_file_as_stored(corpus, tmp_path, name):
    text = (corpus(name) / "test.txt").read_bytes()
    run = lmresearch.train([f"data={name}", "model.order=1", f"output_dir={tmp_path}"])
    (tmp_path / "saved.txt").write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    assert run.evaluate(tmp_path / "saved.txt").items() <= run.result["test"].items()


def test_runs_inside_the_corpus_folder_are_not_text(train, tmp_path):
    (tmp_path / "a.txt").write_text(prose(100))
    assert train(f"data.path={tmp_path}").folder == train(f"data.path={tmp_path}").folder


def test_a_transformer_is_scored_at_no_more_than_its_training_length(train):
    protocol = train(*RNN, "model=transformer").result["protocol"]
    assert (protocol["context_tokens"], protocol["stride"]) == (8, 4)


def test_a_damaged_cache_is_rebuilt(train, tmp_path, monkeypatch):
    monkeypatch.setenv("LMRESEARCH_CACHE", str(tmp_path / "cache"))
    expected = train().result["test"]
    for i, file in enumerate([f for f in (tmp_path / "cache").rglob("*") if f.is_file()]):
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
        assert train(f"output_dir={tmp_path / str(i)}").result["test"] == expected


def test_jobs_may_race_over_one_cache_and_one_folder(job, tmp_path, monkeypatch):
    monkeypatch.setenv("LMRESEARCH_CACHE", str(tmp_path / "cache"))
    command = [sys.executable, "-m", "lmresearch", "train", *job]
    with ThreadPoolExecutor() as pool:
        outputs = list(
            pool.map(
                lambda n: subprocess.check_output([*command, f"model.order={n}"]), [2, 2, 3, 3]
            )
        )
    assert outputs[0] == outputs[1] != outputs[2] == outputs[3]
    assert len(list(tmp_path.glob("cache/tokens/*/train.bin"))) == 1


@pytest.mark.parametrize("model", [("model.order=2",), RNN], ids=["ngram", "rnn"])
def test_a_truncated_file_gives_an_error_or_the_right_number(train, text_file, model):
    run = train(*model)
    expected = run.evaluate(text_file)
    for file in [file for file in run.folder.rglob("*") if file.is_file()]:
        content = file.read_bytes()
        for size in 0, len(content) // 2, len(content) * 9 // 10:
            file.write_bytes(content[:size])
            try:
                assert lmresearch.load(run.folder).evaluate(text_file) == expected
            except UserError as error:
                assert "damaged" in str(error)
        file.write_bytes(content)


@pytest.mark.parametrize("model", [("model.order=2",), RNN], ids=["ngram", "rnn"])
def test_a_changed_byte_is_noticed_and_the_same_command_mends_it(train, text_file, model):
    run = train(*model)
    expected = run.evaluate(text_file)
    names = {*run.result["checksums"]} - {"bits.safetensors", "lexicon.safetensors"}
    for file in (run.folder / name for name in names):
        content = file.read_bytes()
        file.write_bytes(content[:-2] + bytes([content[-2] ^ 1]) + content[-1:])
        with pytest.raises(UserError, match="damaged"):
            lmresearch.load(run.folder).evaluate(text_file)
        assert train(*model).evaluate(text_file) == expected


def test_a_stray_file_is_no_damage_and_a_failed_mend_keeps_the_scores(train):
    run = train(*RNN)
    shutil.copy(run.folder / "model.safetensors", run.folder / "model-backup.safetensors")
    checkpoint = run.folder / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-1] + b"?")
    assert train(*RNN).result == run.result
    (run.folder / "bits.safetensors").unlink()
    with pytest.raises(UserError, match="has changed"):
        train(*RNN)
    assert lmresearch.load(run.folder).result == run.result


def test_the_hparams_tab_lists_runs_of_every_kind(train, tmp_path):
    folders = train().folder, train(*RNN).folder
    events = EventMultiplexer().AddRunsFromDirectory(str(tmp_path / "runs")).Reload()
    context = TBContext(data_provider=MultiplexerDataProvider(events, str(tmp_path)))
    response = Client(HParamsPlugin(context).get_plugin_apps()["/experiment"]).post(data="{}")
    columns = {column["name"] for column in response.json["hparamInfos"]}
    assert {"model.order", "model.width"} <= columns
    assert {*events.Runs()} == {folder.name for folder in folders}


@pytest.mark.parametrize(
    "target", ["planted.Thing", "lmresearch.cli.main", "lmresearch.runs.run.Path"]
)
@pytest.mark.parametrize("group", ["model", "tokenizer"])
def test_loading_runs_no_code_that_the_run_names(train, tmp_path, monkeypatch, group, target):
    (tmp_path / "planted.py").write_text("open(__file__ + '.ran', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    path = train().folder / "config.yaml"
    config = yaml.safe_load(path.read_text())
    config[group]["_target_"] = target
    path.write_text(yaml.safe_dump(config))
    vouch_for(path.parent)
    with pytest.raises(UserError):
        lmresearch.load(path.parent).next_token_probabilities()
    assert not (tmp_path / "planted.py.ran").exists()


def test_count_models_never_import_torch(job):
    program = (
        "import sys, lmresearch, lmresearch.cli.commands, lmresearch.cli.training;"
        "lmresearch.train(sys.argv[1:]).evaluate(); assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program, *job]).returncode == 0
