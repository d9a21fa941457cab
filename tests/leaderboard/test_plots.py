import re
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import cli, curves, rows

import lmresearch
from lmresearch.leaderboard import plot, rank
from lmresearch.leaderboard.curves import learning_curve


def marks(runs, x, y=None, by=(), **filters):
    return plot(rank([runs], **filters), x, y, by)["data"]["values"]


def results(runs, condition):
    return [lmresearch.load(run).result for run in rows(runs, "--where", condition)[0]["runs"]]


def test_a_point_is_the_mean_over_seeds_with_its_standard_deviation(runs):
    scores = [result["test"]["bits_per_byte"] for result in results(runs, "model=rnn")]
    (rnn,) = [mark for mark in marks(runs, "model", "test") if mark["x"] == "rnn"]
    mean, spread = np.mean(scores), np.std(scores, ddof=1)
    assert (rnn["low"], rnn["y"], rnn["high"]) == pytest.approx(
        (mean - spread, mean, mean + spread)
    )


def test_the_best_on_validation_takes_a_shared_place_and_others_are_level_lines(runs, capsys):
    found = marks(runs, "model.order", by="model")
    best = rows(runs, "--where", "model.order=3")[0]["valid"]["bits_per_byte"]
    assert [mark["y"] for mark in found if mark["x"] == 3] == [best]
    assert {mark["series"] for mark in found if mark["x"] is None} == {"rnn", "gru"}
    assert "leaves out 1 of 7" in capsys.readouterr().err


@pytest.mark.parametrize("cost", ["tokens", "seconds", "flops"])
def test_learning_curves_are_tensorboards_and_end_at_the_runs_cost(runs, cost):
    (row,) = rows(runs, "--where", "model=rnn")
    found = marks(runs, cost, where="model=rnn")
    logged = [curves(lmresearch.load(run).folder)["valid/bits_per_byte"] for run in row["runs"]]
    assert [mark["y"] for mark in found] == pytest.approx(np.mean(logged, 0)[:, 1])
    xs = [mark["x"] for mark in found]
    assert len(xs) == 4 and xs == sorted(xs) and xs[-1] == pytest.approx(row[f"train_{cost}"])
    assert len(marks(runs, f"train_{cost}", where="model=rnn")) == 1


def test_a_curve_over_part_of_the_text_meets_the_whole_texts_score(runs, capsys):
    (result,) = results(runs, "model=gru")
    found = marks(runs, "tokens", where="model=gru")
    assert len(found) == 4 and "scaled" in capsys.readouterr().err
    assert min(mark["y"] for mark in found) == pytest.approx(result["valid"]["bits_per_byte"])


def test_each_format_is_written_and_names_stay_text(runs, tmp_path):
    for suffix, start in [("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<svg")]:
        output = tmp_path / "new" / f"figure.{suffix}"
        done = cli("plot", runs, "--x", "parameters", "--by", "name", "--output", output)
        assert done.status == 0 and output.read_bytes().startswith(start), done.err
    texts = [*ElementTree.parse(output).getroot().itertext()]
    assert "validation bits per byte" in texts and any("<script>" in text for text in texts)
    assert len([text for text in texts if re.fullmatch(r"\d+k?", text)]) >= 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--x nope", "No run has nope"),
        ("--x model --y name", "finite number"),
        ("--x model --where model=x", "No run matches"),
        ("--x rank --y difference --y-scale log", "above 0"),
        ("--x model --width 0", "inches"),
    ],
)
def test_mistakes_write_nothing(runs, tmp_path, options, message):
    done = cli("plot", runs, *options.split(), "--output", tmp_path / "figure.svg")
    assert done.status == 1 and message in done.err and not [*tmp_path.iterdir()]


def test_seeds_are_drawn_apart_when_asked_and_flags_are_passed_on(runs, tmp_path):
    output = "--output", tmp_path / "figure.svg"
    assert (
        cli("plot", runs, "--x", "tokens", "--by", "seed", "--where", "model=rnn", *output).status
        == 0
    )
    assert {"0", "1", "2"} <= {*ElementTree.parse(output[1]).getroot().itertext()}
    done = cli(
        "plot", runs, "--x", "tokenizer", "--y", "perplexity", "--x-label", "\x1b\uffff", *output
    )
    assert done.status == 0 and "perplexities cannot be compared" in done.err


def test_a_seed_that_stops_early_does_not_cut_the_curve(runs, monkeypatch):
    board = rank([runs], where="model=rnn").boards[0]
    seeds = board.seeds_of(board.rows[0])
    whole = learning_curve(seeds)
    monkeypatch.setitem(seeds[0].result, "steps", 10)
    assert len(learning_curve(seeds)) == len(whole) == 4
