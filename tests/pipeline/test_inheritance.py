"""`init_from`, `tokenizer=stored`, and mixtures of runs of different texts."""

import shutil
from pathlib import Path

import pytest
from helpers import CASES, TINY, cli, interrupted_at, prose, rows, trained

import lmresearch
from lmresearch import UserError
from lmresearch.config.compose import compose
from lmresearch.runs.folder import as_yaml

STORED = Path(__file__).parents[1] / "stored"
QUICK = *TINY[1:], "trainer.max_steps=8"
FROZEN = *QUICK, "optimizer=sgd", "optimizer.lr=1e-12"


@pytest.fixture
def domain(tmp_path):
    """The overrides for another text, which has words that the usual one lacks."""
    text = prose(300, seed=5).replace("cat", "zebra").replace("sees", "likes likes")
    (tmp_path / "domain.txt").write_text(text)
    return ["data=text", f"data.path={tmp_path / 'domain.txt'}", f"output_dir={tmp_path / 'new'}"]


@pytest.fixture
def parent(train):
    return train("model=lstm", *TINY, "model.layers=2", "trainer.max_steps=60")


@pytest.mark.parametrize("model", ["lstm", "hybrid"])
def test_a_child_has_its_parents_tokenizer_architecture_and_weights(train, domain, model):
    parent = train(f"model={model}", "tokenizer=bpe", *TINY, "model.layers=3", *QUICK)
    child = lmresearch.train([*domain, f"init_from={parent.folder}", *FROZEN])
    assert child.result["tokenizer_sha256"] == parent.result["tokenizer_sha256"]
    assert child.result["settings"]["model.layers"] == 3
    assert child.result["train_text"] != parent.result["train_text"]
    line = "The zebra sees a dog."
    assert child.score(line)[0]["bits"] == pytest.approx(parent.score(line)[0]["bits"], rel=1e-5)


def test_a_child_learns_the_new_text_and_the_board_shows_its_parent(parent, domain):
    child = trained(*domain, f"init_from={parent.folder}", *QUICK, "trainer.max_steps=30")
    scratch = trained(*domain, "model=lstm", *TINY, "trainer.max_steps=1")
    assert child.result["test"]["bits_per_token"] < (
        parent.score_text(child.corpus_text("test")).token_bits.mean()
    )
    board = {row["runs"][0]: row["flags"] for row in rows(child.folder.parent)}
    assert {"text", "fine-tuned"} <= {*board[str(child.folder)]}
    assert "fork" not in board[str(child.folder)]
    assert "fine-tuned" not in board[str(scratch.folder)]
    assert parent.folder.name in cli("leaderboard", child.folder.parent, "--format", "csv").out


def test_what_the_parent_was_trained_on_counts_as_seen(train, domain, tmp_path):
    seen = "".join(f"{line[:-1]} {line}" for line in prose(400, seed=7).splitlines(keepends=True))
    (tmp_path / "seen.txt").write_text(seen)
    parent = train(f"data.path={tmp_path / 'seen.txt'}", "model=lstm", *TINY, *QUICK)
    leaky = f"data.valid_path={tmp_path / 'seen.txt'}"
    child = lmresearch.train([*domain, leaky, f"init_from={parent.folder}", *QUICK])
    assert child.result["valid"]["train_overlap"] > 0.7
    fork = lmresearch.resume(child.folder, ["trainer.max_steps=9"])
    assert fork.evaluate(tmp_path / "seen.txt")["train_overlap"] > 0.7
    assert {"fork", "fine-tuned"} <= {*rows(fork.folder)[0]["flags"]}


def test_each_parent_gives_its_own_child_in_a_sweep(train, domain):
    parents = [train(f"model={name}", *TINY, *QUICK).folder for name in ("lstm", "ffnn")]
    sweep = "train", "-m", *domain, f"init_from={parents[0]},{parents[1]}", *QUICK
    assert (done := cli(*sweep)).status == 0, done.err
    assert {r["parent"]["run"] for r in rows(domain[2].partition("=")[2])} == {
        parent.name for parent in parents
    }
    assert cli(*sweep).err.count("Already finished") == 2


def test_a_child_resumes_and_loads_without_its_parent(parent, domain, tmp_path):
    job = [*domain, f"init_from={parent.folder}", *QUICK, "trainer.checkpoint_every_steps=2"]
    whole = lmresearch.train([*job, f"output_dir={tmp_path / 'whole'}"])
    with interrupted_at(5):
        lmresearch.train(job)
    shutil.rmtree(parent.folder)
    resumed = lmresearch.resume(tmp_path / "new" / whole.folder.name)
    assert resumed.result["test"] == whole.result["test"]
    assert resumed.result["parent"] == whole.result["parent"]
    assert resumed.sample(seed=0) == whole.sample(seed=0)


@pytest.mark.parametrize(("version", "name"), [("format-1", "transformer"), ("format-2", "lstm")])
def test_runs_of_earlier_releases_can_be_parents(domain, tmp_path, version, name):
    parent = lmresearch.load(STORED / version / name)
    child = lmresearch.train([*domain, f"init_from={parent.folder}", *FROZEN[:1], *FROZEN[2:]])
    assert child.score("a cat")[0]["bits"] == pytest.approx(parent.score("a cat")[0]["bits"])
    assert lmresearch.mix([child, parent], tmp_path / "mixed").result["status"] == "finished"


def test_mistakes_are_named(parent, train, domain, tmp_path):
    start = f"init_from={parent.folder}"
    for overrides, message in [
        ([start, "model=gru"], "has model=lstm"),
        ([start, "experiment=auto"], "init_from cannot go with"),
        ([start, "tokenizer=char"], "has tokenizer=word"),
        ([start, "model.layers=1"], "has model.layers=2"),
        ([start, "target_parameters=1000"], "Leave out target_parameters"),
        ([f"init_from={train().folder}"], "no weights"),
        ([f"init_from={tmp_path}"], "not a run's folder"),
        (["tokenizer=stored"], "needs tokenizer.run"),
        ([f"tokenizer.run={parent.folder}"], "Add tokenizer=stored"),
    ]:
        with pytest.raises(UserError, match=message):
            lmresearch.train([*domain, *overrides])
    (parent.folder / "model.safetensors").write_bytes(b"")
    with pytest.raises(UserError, match="is damaged"):
        lmresearch.train([*domain, start])


def test_a_parents_code_is_imported_only_if_the_users_configs_name_it(job, domain, mine):
    source = "from lmresearch.models.neural import LSTM\nclass Mine(LSTM): pass"
    chosen = mine("model", "inherited_body", "Mine", source)
    parent = trained(*job, *chosen, *TINY, *QUICK, trust=["inherited_body"])
    child = *domain, f"init_from={parent.folder}", *QUICK
    assert "If you trust that code" in cli("train", *child).err
    assert trained(*child, *chosen[:2]).result["model"] == "inherited_body"


@pytest.mark.parametrize(
    "model",
    [["model=ngram"], ["model=gru", *TINY, *QUICK], ["model=auto", "trainer.max_seconds=1"]],
)
def test_any_model_takes_a_stored_tokenizer(train, domain, model):
    source = train("tokenizer=word", "tokenizer.lowercase=true")
    run = lmresearch.train([*domain, "tokenizer=stored", f"tokenizer.run={source.folder}", *model])
    shutil.rmtree(source.folder)
    assert run.result["tokenizer_sha256"] == source.result["tokenizer_sha256"]
    assert run.tokenizer.encode("Zebra") == [run.tokenizer.unk]
    assert run.evaluate()["bits"] == pytest.approx(run.result["test"]["bits"])
    assert not run.result["parent"]


def test_a_mixture_resumes_without_the_run_that_lent_its_tokenizer(train, domain, tmp_path):
    source, parts = train(), f"['model=ngram','model=lstm {' '.join(QUICK)}']"
    stored = "tokenizer=stored", f"tokenizer.run={source.folder}"
    with interrupted_at(3):
        lmresearch.train([*domain, *stored, "model=mixture", f"model.parts={parts}"])
    shutil.rmtree(source.folder)
    run = lmresearch.resume(next((tmp_path / "new").glob("*mixture*")))
    assert run.result["tokenizer_sha256"] == source.result["tokenizer_sha256"]


@pytest.mark.parametrize("backslashes", [0, 1, 2])
def test_a_stored_setting_is_no_interpolation(job, tmp_path, backslashes):
    name = "\\" * backslashes + "${oc.env:HOME}"
    config = compose([*job, "tokenizer=pretrained"]).changed("tokenizer", name=name).config()
    (tmp_path / "config.yaml").write_text(as_yaml(config))
    child = compose([*job, "tokenizer=stored", f"tokenizer.run={tmp_path}"])
    assert child["tokenizer"].settings["name"] == name


def test_a_general_run_adapts_to_a_small_domain(parent, domain, tmp_path):
    small = lmresearch.train([*domain, "tokenizer=stored", f"tokenizer.run={parent.folder}"])
    mixed, other_way = (
        lmresearch.mix(runs, tmp_path / "mixed") for runs in ([small, parent], [parent, small])
    )
    for run, first in (mixed, small), (other_way, parent):
        for key in "text_sha256", "residual_bits":
            assert run.result["test"][key] == first.result["test"][key]
        assert run.result["valid"]["bits"] < first.result["valid"]["bits"] + 2
        assert run.evaluate()["bits"] == pytest.approx(run.result["test"]["bits"], rel=1e-5)
    assert "text" in rows(mixed.folder)[0]["flags"]
    cached = lmresearch.mix([small, parent], tmp_path / "mixed", cache=True)
    assert cached.evaluate()["bits"] == pytest.approx(cached.result["test"]["bits"], rel=1e-5)


def test_a_tokenizers_file_is_found_again_from_another_folder(job, tmp_path, monkeypatch):
    monkeypatch.chdir(CASES / "pretrained")
    name = min(file.name for file in (CASES / "pretrained").glob("*.json"))
    settings = "tokenizer=pretrained", f"tokenizer.name={name}", "model=rnn", "trainer.max_steps=2"
    run = lmresearch.train([*job, *TINY, *settings])
    shutil.copy(name, tmp_path)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert lmresearch.resume(run.folder, ["trainer.max_steps=4"]).result["steps"] == 4
    monkeypatch.chdir(tmp_path)  # a copy of the file makes the same run
    assert lmresearch.train([*job, *TINY, *settings]).folder == run.folder
