"""The runs under tests/stored were written by released versions. They are never made again."""

import shutil
from pathlib import Path

import pytest
from helpers import curves

import lmresearch
from lmresearch import UserError
from lmresearch.corpus import Source
from lmresearch.leaderboard import rank, render

STORED = Path(__file__).parents[1] / "stored"
CORPUS = STORED / "format-1/corpus"  # each format has a copy
RUNS = sorted(file.parent.name for file in STORED.glob("format-1/*/result.json"))
FINISHED = [name for name in RUNS if not name.endswith("interrupted")]
NEURAL = [name for name in RUNS if (STORED / "format-1" / name / "checkpoint.safetensors").exists()]


@pytest.fixture(params=[1, 2])
def version(request):
    return request.param


@pytest.fixture
def stored(tmp_path, version):
    return shutil.copytree(STORED / f"format-{version}", tmp_path / "stored")


def test_every_family_and_tokenizer_is_there(stored):
    results = [lmresearch.load(stored / name).result for name in FINISHED]
    families = "ngram arpa ffnn dan rnn gru lstm transformer mixture".split()
    assert {result["model"] for result in results} == {*families}
    assert {result["tokenizer"] for result in results} == {"char", "word", "bpe"}


@pytest.mark.parametrize("name", FINISHED)
def test_a_stored_run_gives_its_stored_score_and_can_be_used(version, name):
    run = lmresearch.load(STORED / f"format-{version}" / name)
    assert run.result["format_version"] == version
    scored = run.evaluate(CORPUS / "test.txt")
    for key in "tokens", "bytes", "bits", "residual_bits", "bits_per_byte":
        assert scored[key] == pytest.approx(run.result["test"][key], rel=1e-5)
    assert run.stored_bits["test.token_bits"].sum() == pytest.approx(scored["bits"], rel=1e-5)
    assert curves(run.folder)["test/bits_per_byte"][0][1] == pytest.approx(scored["bits_per_byte"])
    assert run.sample("The", 5, seed=0).startswith("The") and "cat" in run.lexicon.words


@pytest.mark.parametrize("name", ["auto", "caches"])
def test_a_stored_adaptive_run_gives_its_stored_bits(name):
    """Between them they have both lists of contexts, hidden states and dynamic evaluation."""
    run = lmresearch.load(STORED / "format-2-adaptive" / name)
    bits = run.score_text(run.reader().text(CORPUS / "test.txt", "FILE")).token_bits
    assert bits == pytest.approx(run.stored_bits["test.token_bits"], abs=1e-3)
    assert run.sample("The", 5, seed=0).startswith("The")


@pytest.mark.parametrize("name", ["mamba2", "deltanet", "hybrid", "child", "gpt2", "llama"])
def test_stored_mixers_and_children_score_and_train_on(tmp_path, name):
    """`gpt2` and `llama` are fine-tuned. No child has its parent."""
    if name in ("gpt2", "llama"):
        pytest.importorskip("transformers")
    run = lmresearch.load(shutil.copytree(STORED / "format-2-inheriting" / name, tmp_path / name))
    bits = run.score_text(run.reader().text(CORPUS / "test.txt", "FILE")).token_bits
    assert bits == pytest.approx(run.stored_bits["test.token_bits"], abs=1e-3)
    fork = lmresearch.resume(run.folder, [f"data.path={CORPUS}", "trainer.max_steps=12"])
    assert fork.result["steps"] == 12


def test_a_stored_pretrained_run_gives_its_stored_bits():
    pytest.importorskip("transformers")
    run = lmresearch.load(STORED / "format-2-inheriting/pretrained")
    run.job = run.job.changed("model", name=str(STORED / "format-2-inheriting/model"))
    assert run.evaluate(CORPUS / "test.txt")["bits"] == pytest.approx(run.result["test"]["bits"])


def test_an_interrupted_run_ends_as_its_unbroken_twin_did(stored):
    run = lmresearch.resume(stored / "lstm-interrupted", [f"data.path={CORPUS}"])
    twin = lmresearch.load(stored / "lstm").result
    assert run.folder.name == "lstm-interrupted" and run.result["steps"] == twin["steps"]
    assert run.result["test"]["bits"] == pytest.approx(twin["test"]["bits"], rel=1e-3)


@pytest.mark.parametrize("name", NEURAL)
def test_a_stored_checkpoint_trains_on(stored, name):
    run = lmresearch.resume(stored / name, [f"data.path={CORPUS}", "trainer.max_steps=40"])
    assert (run.result["steps"], run.result["parent"]["run"]) == (40, name)


def test_a_stored_network_shows_the_settings_that_it_predates(stored):
    settings = lmresearch.load(stored / "lstm").result["settings"]
    keys = "head", "model.embedding_scale", "optimizer.sparse"
    assert [settings[key] for key in keys] == ["exact", 1.0, False]


def test_weights_are_not_resumed_over_other_tokens(stored):
    shutil.copy(stored / "ffnn/tokenizer.safetensors", stored / "lstm-interrupted")
    with pytest.raises(UserError, match="tokens"):
        lmresearch.resume(stored / "lstm-interrupted", [f"data.path={CORPUS}"])
    assert lmresearch.load(stored / "lstm-interrupted").result["status"] == "interrupted"


def test_stored_runs_rank_and_mix_with_new_ones(stored):
    new = lmresearch.train(["data=text", f"data.path={CORPUS}", f"output_dir={stored}"])
    lmresearch.mix([new, stored / "lstm"], stored)
    leaderboard = rank([stored])
    (board,) = leaderboard.boards
    assert len(board.rows) == len(FINISHED) + 2
    assert [run.status for run in leaderboard.unranked] == ["interrupted"]
    assert "transformer" in render(leaderboard, "html")


@pytest.mark.parametrize("version", [1])
def test_an_old_speller_is_flagged_and_a_mixture_takes_the_better_code(stored, tmp_path):
    new = lmresearch.train(["data=text", f"data.path={CORPUS}", f"output_dir={stored}"])
    (tmp_path / "odd.txt").write_text("The zebra sees a doge.\n")
    (board,) = rank([new.folder, stored / "lstm"], evaluate=str(tmp_path / "odd.txt")).boards
    assert [row["model"] for row in board.rows if "old-speller" in row["flags"]] == ["lstm"]
    orders = [new, stored / "lstm"], [stored / "lstm", new]
    a, b = (lmresearch.mix(parts, tmp_path / str(i)) for i, parts in enumerate(orders))
    assert a.result["valid"]["bits_per_byte"] == pytest.approx(b.result["valid"]["bits_per_byte"])


def test_a_stored_mixture_follows_its_corpus(stored):
    with pytest.raises(UserError, match="not the one"):
        lmresearch.resume(stored / "mixture", [f"data.path={CORPUS / 'train.txt'}"])
    run = lmresearch.resume(stored / "mixture", [f"data.path={CORPUS}"])
    assert run.evaluate()["bits"] == pytest.approx(run.result["test"]["bits"], rel=1e-5)


@pytest.mark.parametrize("version", [1])
def test_a_run_of_format_1_keeps_its_way_of_cutting_and_reading(stored):
    data = lmresearch.load(stored / "lstm").job["data"].build(Source)
    assert (data.split, data.detect, data.markers) == ("tail", False, False)


LATER = "sampled fork table two-texts tokenizer-json parts own-class".split()


@pytest.fixture
def later(tmp_path, monkeypatch):
    """The runs of 0.2.0. No parent, tokenizer file or corpus is where it was."""
    folder = shutil.copytree(STORED / "0.2.0", tmp_path / "stored")
    monkeypatch.chdir(folder / "own-class/source")
    return folder


@pytest.mark.parametrize("name", LATER)
def test_a_run_of_0_2_0_gives_its_stored_bits_and_can_be_used(later, name):
    run = lmresearch.load(later / name, trust=["stored_cell"])
    assert run.result["environment"]["lmresearch"] == "0.2.0"
    path = later / "reviews.csv" if name == "table" else CORPUS
    run = lmresearch.resume(run.folder, [f"data.path={path}"], run.trust)
    score = run.score_text(run.corpus_text("test"))
    assert score.token_bits == pytest.approx(run.stored_bits["test.token_bits"], abs=1e-3)
    assert score.residual_bits == pytest.approx(run.result["test"]["residual_bits"], rel=1e-5)
    assert run.sample("The", 5, seed=0).startswith("The")


def test_a_sampled_head_and_updates_by_rows_resume_as_their_twin_went_on(later):
    run = lmresearch.resume(later / "sampled-interrupted", [f"data.path={CORPUS}"])
    twin = lmresearch.load(later / "sampled").result
    assert run.folder.name == "sampled-interrupted" and run.result["steps"] == twin["steps"]
    assert run.result["test"]["bits"] == pytest.approx(twin["test"]["bits"], rel=1e-3)


def test_a_run_with_a_budget_in_seconds_resumes_on_any_machine(later):
    run = lmresearch.resume(later / "timed-interrupted", [f"data.path={CORPUS}"])
    assert (run.folder.name, run.result["steps"]) == ("timed-interrupted", 24)


def test_the_runs_of_0_2_0_rank_and_its_failure_is_listed(later):
    leaderboard = rank([later])
    assert sum(len(board.rows) for board in leaderboard.boards) == len(LATER)
    statuses = sorted(run.status for run in leaderboard.unranked)
    assert statuses == ["failed", "interrupted", "interrupted"]
