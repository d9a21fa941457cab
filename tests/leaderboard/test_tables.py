"""The table of a study: winners, intervals on test text, notes, and LaTeX."""

import csv
import io
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import HOSTILE, cli, copy_of, rows

import lmresearch
from lmresearch.evaluation.metrics import METRICS
from lmresearch.leaderboard import rank
from lmresearch.leaderboard.latex import escaped
from lmresearch.leaderboard.selection import ALIASES
from lmresearch.runs.run import RESERVED


@pytest.fixture
def sweep(runs, tmp_path):
    """`sweep(key, {value: validation score})` makes a run for each. None stands for diverged."""
    source = lmresearch.load(rows(runs, "--where", "model=gru")[0]["runs"][0])

    def make(key, scores, **settings):
        for value, score in scores.items():
            name = f"{key}{value}{settings}"
            fields = {"valid": source.result["valid"] | {"bits_per_byte": score}}
            fields = fields if score else {"status": "diverged", "valid": None}
            copy_of(source.folder, tmp_path / name, name, {key: value, **settings}, **fields)
        return tmp_path

    return make


def test_best_per_keeps_each_groups_best_and_renumbers(runs):
    whole, best = rows(runs), rows(runs, "--best-per", "model")
    firsts = {row["model"]: row["runs"] for row in reversed(whole)}
    assert {row["model"]: row["runs"] for row in best} == firsts
    assert [row["rank"] for row in best] == [1, 2, 3]
    assert len(rows(runs, "--best-per", "model,tokenizer")) == 4
    networks = rows(runs, "--best-per", "model", "--where", "model!=ngram")
    assert networks[0]["difference"] is None and networks[1]["rank"] == 2
    assert "No run has nope" in cli("leaderboard", runs, "--best-per", "nope").err


def test_a_winner_is_chosen_on_validation_text_also_under_evaluate(runs, tmp_path):
    (tmp_path / "odd.txt").write_text("Zebras quaff juxtaposed vermouth;\n" * 3)
    options = runs, "--evaluate", tmp_path / "odd.txt", "--where", "model=ngram"
    (winner,) = rows(*options, "--best-per", "model")
    assert winner["runs"] == rows(runs, "--where", "model=ngram")[0]["runs"]
    assert winner["runs"] != rows(*options)[0]["runs"]


def test_a_baseline_stays_among_the_winners(runs):
    (weak,) = rows(runs, "--where", "tags=weak")
    best = rows(runs, "--best-per", "model", "--baseline", weak["runs"][0])
    assert [row["runs"] for row in best if not row["difference"]] == [weak["runs"]]


@pytest.mark.parametrize(
    ("key", "scores", "warning"),
    [
        ("optimizer.lr", {0.1: 3, 0.2: 2, 0.4: 1}, "optimizer.lr=0.4 is the highest"),
        ("optimizer.lr", {0.1: 1, 0.2: 2, 0.4: 3}, "optimizer.lr=0.1 is the lowest"),
        ("optimizer.lr", {0.1: 2, 0.2: 1, 0.4: 3}, None),
        ("optimizer.lr", {0.1: 2, 0.2: 1, 0.4: None}, None),
        ("model.dropout", {0.0: 1, 0.2: 2}, None),
        ("model.layers", {1: 1, 2: 2}, None),
    ],
)
def test_a_winner_at_the_edge_of_its_sweep_gets_a_warning(sweep, key, scores, warning):
    folder = sweep(key, scores)
    table = cli("leaderboard", folder, "--best-per", "model").out
    assert f"{key}=" in table and ("edge of its" in table) == bool(warning)
    stderr = cli("leaderboard", folder, "--best-per", "model", "--format", "csv").err
    assert warning in stderr if warning else "edge of its" not in stderr


def test_another_optimizers_rate_is_no_part_of_the_sweep(sweep):
    sweep("optimizer.lr", {0.01: 1})
    folder = sweep("optimizer.lr", {20: 2}, optimizer="sgd")
    assert not rank([folder], best_per="model").boards[0].notes


def test_test_scores_have_intervals(runs):
    best, *others = rows(runs, "--where", "smoothing!=mle")
    for row in others:
        gap, test = row["test_difference"], row["test"]
        assert gap["value"] == pytest.approx(test["bits_per_byte"] - best["test"]["bits_per_byte"])
        assert gap["low"] < gap["value"] < gap["high"]
        assert test["low"] < test["bits_per_byte"] < test["high"]


def test_an_interval_that_includes_zero_is_marked(sweep, runs):
    assert "≈: the interval includes 0" in cli("leaderboard", sweep("x", {1: 1, 2: 1})).out
    assert "≈" not in cli("leaderboard", runs, "--where", "tags=weak").out


def test_flops_are_a_column_and_unequal_rows_are_noted(runs):
    table = csv.DictReader(io.StringIO(cli("leaderboard", runs, "--format", "csv").out))
    assert {row["model"] for row in table if row["train_flops"]} == {"rnn", "gru"}
    assert {row["model"] for row in rows(runs, "--where", "flops>0")} == {"rnn", "gru"}
    assert "-fold in parameters" in cli("leaderboard", runs).out
    assert "-fold" not in cli("leaderboard", runs, "--where", "model=rnn").out


def test_trained_on_keeps_the_runs_of_one_training_text(runs):
    (half,) = rows(runs, "--where", "smoothing=add_k")
    assert [row["rank"] for row in rows(runs, "--trained-on", half["runs"][0])] == [1]
    others = rows(runs, "--trained-on", rows(runs, "--where", "model=gru")[0]["runs"][0])
    assert len(others) == 6 and not any("text" in row["flags"] for row in others)


def test_pairs_are_a_column_with_the_mean_over_seeds(runs, tmp_path):
    pair = {"sentence_good": "The cat sees a dog.", "sentence_bad": "The sees cat dog a."}
    (file := tmp_path / "order.jsonl").write_text(json.dumps(pair))
    (rnn,) = rows(runs, "--pairs", file, "--where", "model=rnn")
    each = [json.loads(cli("pairs", run, file, "--json").out)["accuracy"] for run in rnn["runs"]]
    assert rnn["pairs"]["accuracy"] == pytest.approx(sum(each) / 3)
    unigram = rows(runs, "--pairs", file, "--where", "model=ngram", "--where", "pairs=0.5")
    assert "=1+1" in [row["name"] for row in unigram]
    assert "needs --pairs" in cli("leaderboard", runs, "--sort", "pairs").err
    assert (
        "is an input"
        in cli(
            "leaderboard",
            runs,
            "--pairs",
            file,
            "--output",
            file,
            "--format",
            "csv",
            "--where",
            "tags=weak",
        ).err
    )


def test_an_empty_board_names_its_filter(runs):
    assert cli("leaderboard", runs, "--where", "model=x").out == "No run matches --where model=x.\n"


def test_latex_spells_what_its_fonts_lack():
    assert escaped("a_b & 5% é ß 猫--") == r"a\_b \& 5\% \'{e} \ss{} [U+732B]-{}-"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
def test_latex_compiles_whatever_is_in_a_name(runs, tmp_path):
    source = rows(runs, "--where", "author=lab")[0]["runs"][0]
    names = [
        HOSTILE,
        r"\input{/etc/passwd}\\[x] ^^5c }{ $&#%~",
        "x" * 5000,
        "\n\n[a]",
        "*",
        "ðǫ🐕Привет\0\ud800",
    ]
    names += ["".join(map(chr, range(start, start + 100))) for start in range(0, 1200, 100)]
    for i, name in enumerate(names):
        copy_of(source, tmp_path / "runs" / str(i), str(i), {"data.path": name}, name=name)
    assert cli("leaderboard", runs, tmp_path, "--output", tmp_path / "table.tex").status == 0
    document = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    (tmp_path / "paper.tex").write_text(document)
    command = "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0 and "too large" not in done.stdout, done.stdout


def test_where_takes_numbers_as_the_table_shows_them(runs):
    def models(condition):
        return {row["model"] for row in rows(runs, "--where", condition)}

    assert models("flops>1M") == models("flops>1,000,000") == {"rnn", "gru"}
    assert models("flops>4M") == {"gru"} and not models("unknown>50%")
    assert "is a number" in cli("leaderboard", runs, "--where", "flops>many").err
    assert "Did you mean optimizer.lr" in cli("leaderboard", runs, "--sort", "lr").err


def test_a_condition_on_the_seed_chooses_runs_before_they_are_pooled(runs):
    (row,) = rows(runs, "--where", "seed!=0")
    assert [lmresearch.load(run).result["seed"] for run in row["runs"]] == [1, 2]
    best = rows(runs, "--best-per", "seed", "--where", "model=rnn")
    assert sorted(row["seed"] for row in best) == [0, 1, 2]


def test_a_value_that_where_hides_was_still_tried(sweep):
    folder = sweep("optimizer.lr", {0.1: 2, 0.2: 1, 0.4: 3})
    assert not rank([folder], where="optimizer.lr<0.3", best_per="model").boards[0].notes


def test_a_filtered_latex_table_names_its_filter_reference_and_settings(runs):
    table = cli("leaderboard", runs, "--where", "smoothing=mle", "--format", "latex").out
    assert "where smoothing=mle" in table and "row 1 (ngram" in table and " mle " in table


def test_a_row_has_the_mean_of_every_number_that_differs_between_its_seeds(runs):
    (row,) = rows(runs, "--where", "model=rnn")
    each = [json.loads(Path(run, "result.json").read_text()) for run in row["runs"]]
    assert row["tokens_per_second"] == pytest.approx(sum(r["tokens_per_second"] for r in each) / 3)
    shares = [result["test"]["residual_share"] for result in each]
    assert row["test"]["residual_share"] == pytest.approx(sum(shares) / 3)
    assert row["seed"] == each[0]["seed"] and type(row["parameters"]) is int


def test_no_metric_can_take_the_name_of_a_column():
    assert ALIASES.keys() <= {*RESERVED.split(), *(metric.name for metric in METRICS)}
