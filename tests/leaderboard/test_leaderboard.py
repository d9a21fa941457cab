import csv
import io
import json
import re
import shutil

import numpy as np
import pytest
from helpers import cli, prose, rows

import lmresearch
from lmresearch.evaluation.bootstrap import interval, resampled


def test_rows_are_ranked_by_validation_bits_per_byte_with_seeds_pooled(runs):
    board = rows(runs)
    scores = [row["valid"]["bits_per_byte"] or np.inf for row in board]
    assert scores == sorted(scores) and [row["rank"] for row in board] == [*range(1, 8)]
    (rnn,) = [row for row in board if row["model"] == "rnn"]
    each = [lmresearch.load(folder).result["valid"]["bits_per_byte"] for folder in rnn["runs"]]
    assert rnn["seeds"] == len(each) == 3
    assert (rnn["valid"]["bits_per_byte"], rnn["valid"]["spread"]) == pytest.approx(
        (np.mean(each), np.std(each, ddof=1))
    )


def test_flags(runs):
    def flags(*conditions):
        return set(rows(runs, *(f"--where={condition}" for condition in conditions))[0]["flags"])

    assert "one-seed" in flags("model=gru") - flags("model=rnn") - flags("model=ngram")
    assert {"text", "fitted"} <= flags("smoothing=add_k") - flags("author=lab")
    assert "tokens" in flags("tokenizer=char") ^ flags("author=lab")


def test_intervals_are_against_the_best_or_a_baseline(runs):
    (weak,) = rows(runs, "--where", "tags=weak")
    assert 0 < weak["difference"]["low"] < weak["difference"]["value"] < weak["difference"]["high"]
    best = rows(runs, "--baseline", weak["runs"][0])[0]["difference"]
    assert (best["low"], best["high"]) == pytest.approx(
        (-weak["difference"]["high"], -weak["difference"]["low"])
    )


@pytest.mark.parametrize("seeds", [3, 5])
def test_the_interval_covers_the_truth_and_gains_from_pairing(seeds):
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        difficulty = random.normal(0, 100, 100)
        a, b = (
            difficulty + random.normal(0, 1, 100) + random.normal(0, 0.2, (seeds, 1)) for _ in "ab"
        )
        low, high = interval(resampled(a, 0) - resampled(b, 1))
        covered += low < 0 < high
        assert high - low < 400
    assert 0.93 < covered / 200 < 1


def test_filter_and_sort(runs):
    sizes = [row["parameters"] for row in rows(runs, "--sort", "parameters", "--descending")]
    assert sizes == sorted(sizes, reverse=True)
    assert len(rows(runs, "--where", "model.order>=3", "--where", "tokenizer!=char")) == 3
    assert "No run has nope" in cli("leaderboard", runs, "--sort", "nope").err


def test_only_settings_that_differ_are_shown(runs):
    out = cli("leaderboard", runs, "--where", "model=ngram").out
    assert "model.order=3" in out and "smoothing=mle" in out and "across_lines" not in out


def test_copies_count_once_other_code_is_kept_apart_and_broken_runs_are_listed(runs, tmp_path):
    source = rows(runs, "--where", "author=lab")[0]["runs"][0]
    good = lmresearch.load(source).result
    identity = good["identity"] | {"run": "a", "group": "b", "code": "c"}
    contents = {
        "copy": good,
        "newer": good | {"identity": identity, "environment": {"device_name": "x", "threads": 1}},
        "diverged": good | {"status": "diverged", "error": "too hot"},
        "future": good | {"format_version": 99},
        "mistyped": good | {"valid": 3},
        "empty": [],
    }
    for name, result in contents.items():
        shutil.copytree(source, tmp_path / name)
        (tmp_path / name / "result.json").write_text(json.dumps(result))
    twins = rows(runs, tmp_path, "--where", "author=lab")
    assert [len(row["runs"]) for row in twins] == [1, 1] and "code" in twins[0]["flags"]
    assert any("hardware" in row["flags"] for row in twins)
    out = cli("leaderboard", runs, tmp_path).out
    assert out.count("- unreadable") == 3 and "too hot" in out


def test_each_held_out_text_has_its_board_and_a_new_file_makes_one(runs, train, tmp_path):
    (tmp_path / "other.txt").write_text(prose(300, seed=5))
    (tmp_path / "fresh.txt").write_text(prose(30, seed=6))
    other = train(f"data.path={tmp_path / 'other.txt'}")
    assert [row["rank"] for row in rows(runs, tmp_path)].count(1) == 2
    board = rows(runs, tmp_path, "--evaluate", tmp_path / "fresh.txt")
    scores = {row["runs"][0]: row["evaluated"]["bits_per_byte"] or np.inf for row in board}
    assert len(board) == 8 and [*scores.values()] == sorted(scores.values())
    assert scores[str(other.folder)] == other.evaluate(tmp_path / "fresh.txt")["bits_per_byte"]


def test_names_stay_text(runs):
    table, markdown, text = (
        cli("leaderboard", runs, "--format", f).out for f in ("table", "markdown", "csv")
    )
    assert (
        "\x1b" not in table + markdown + text and "<script>" in table and "<script" not in markdown
    )
    assert (
        len(
            {
                len(re.findall(r"(?<!\\)\|", line))
                for line in markdown.splitlines()
                if line[:1] == "|"
            }
        )
        == 1
    )
    assert "'=1+1" in [row["name"] for row in csv.DictReader(io.StringIO(text))]


def test_the_interval_leaves_out_a_fortieth_on_each_side():
    assert interval(np.arange(2000.0)) == (50, 1949)
