"""No run changes or hides another's row, and a flag marks the odd row."""

import shutil

import pytest
from helpers import TINY, cli, prose, rows, trained

import lmresearch


@pytest.fixture
def hidden(tmp_path):
    (tmp_path / "hidden.txt").write_text(prose(60, seed=9).replace("\n", " \n"), "utf-8")
    return tmp_path / "hidden.txt"


def test_nobody_is_dropped(job, tmp_path):
    for i, author in enumerate(["first", "second", "second"]):
        trained(*job, f"author={author}", f"output_dir={tmp_path / str(i)}")
    shutil.copytree(tmp_path / "0", tmp_path / "copy")
    assert sorted(row["author"] for row in rows(tmp_path)) == ["first", "second", "second"]


def test_a_run_that_reads_files_otherwise_changes_no_other_score(job, tmp_path, hidden):
    exact = trained(*job, "data.tidy=false")
    for order in 2, 3:
        trained(*job, f"model.order={order}")
    (odd,) = [row for row in rows(tmp_path, "--evaluate", hidden) if "reading" in row["flags"]]
    assert odd["runs"] == [str(exact.folder)]
    assert odd["evaluated"]["bits_per_byte"] == exact.evaluate(hidden)["bits_per_byte"]


def test_sorting_and_filtering_use_the_column_shown(job, tmp_path):
    (tmp_path / "odd.txt").write_text("dog a The runs\n")
    for order in 1, 3:
        trained(*job, f"model.order={order}")
    board = tmp_path, "--evaluate", tmp_path / "odd.txt"
    best, worst = rows(*board, "--sort", "perplexity")
    assert best["test"]["perplexity"] > worst["test"]["perplexity"]
    assert rows(*board, "--where", f"perplexity>{best['evaluated']['perplexity']}") == [worst]


@pytest.mark.parametrize("honest", [1, 2])
def test_the_row_trained_on_other_text_is_flagged_though_it_is_first(job, tmp_path, hidden, honest):
    cheat = trained(*job, f"data.path={hidden}", "tokenizer.min_count=1")
    for order in range(honest):
        trained(*job, f"model.order={order + 1}")
    first, *others = rows(tmp_path, "--evaluate", hidden)
    assert first["runs"] == [str(cheat.folder)] and "text" in first["flags"]
    assert all(("text" in row["flags"]) == (honest == 1) for row in others)


@pytest.mark.parametrize("content", ["{}", "[", '{"format_version": 1, "status": "ok"}'])
def test_an_unrelated_result_hides_no_run(job, tmp_path, content):
    trained(*job)
    (tmp_path / "result.json").write_text(content)
    assert len(rows(tmp_path)) == 1


def test_the_output_is_what_its_name_says_and_replaces_no_input(job, tmp_path, hidden):
    result, text = trained(*job).folder / "result.json", hidden.read_bytes()
    for output in tmp_path / "board.pdf", hidden, result:
        done = cli("leaderboard", tmp_path, "--evaluate", hidden, "--output", output)
        assert done.status == 1 and done.err.startswith("Error")
    assert hidden.read_bytes() == text and not (tmp_path / "board.pdf").exists()
    assert cli("leaderboard", tmp_path, "--output", tmp_path / "board.txt").status == 0


def test_seeds_are_pooled_by_the_mean_of_their_bits_and_times(job, tmp_path):
    a, b = (
        trained(*job, *TINY, "model=rnn", "trainer.max_steps=9", f"seed={s}").result for s in (0, 1)
    )
    (row,) = rows(tmp_path)
    mean = (a["test"]["perplexity"] * b["test"]["perplexity"]) ** 0.5
    assert row["test"]["perplexity"] == pytest.approx(mean)
    assert row["train_seconds"] == pytest.approx((a["train_seconds"] + b["train_seconds"]) / 2)


def test_the_parts_of_an_unfinished_mixture_are_no_rows(job, tmp_path):
    parts = [trained(*job, f"model.order={order}") for order in (1, 2)]
    (lmresearch.mix(parts, tmp_path / "mixed").folder / "bits.safetensors").unlink()
    assert not rows(tmp_path / "mixed")
