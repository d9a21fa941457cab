import json

import pytest
from helpers import cli, records

from lmresearch.analysis import pairs

RIGHT = "The café sees a dog.", "The sees café a dog."
WRONG, TIED = RIGHT[::-1], (RIGHT[0], RIGHT[0])


def blimp(file, sentences, **labels):
    lines = ({"sentence_good": good, "sentence_bad": bad, **labels} for good, bad in sentences)
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return file


def test_the_overall_figure_is_the_mean_over_paradigms_and_a_tie_counts_a_half(run_of, tmp_path):
    blimp(tmp_path / "a.jsonl", [RIGHT] * 3 + [WRONG], UID="a", linguistics_term="order")
    blimp(tmp_path / "b.jsonl", [TIED], UID="b", linguistics_term="order")
    blimp(tmp_path / "c.jsonl", [RIGHT])
    (tmp_path / "README.md").write_bytes(b"Caf\xe9, and not a table.")
    done = cli("pairs", run_of("word").folder, tmp_path, tmp_path / "c.jsonl", "--json")
    (found,) = records(done)
    assert (found["accuracy"], found["pairs"], found["ties"]) == (0.75, 6, 1)
    assert {k: v["accuracy"] for k, v in found["groups"].items()} == {"c": 1, "order": 0.625}
    assert [*found["paradigms"]] == ["a", "b", "c"] and "Skipped README.md" in done.err
    assert found["groups"]["c"]["low"] == pytest.approx(0.2065, abs=1e-4)  # Wilson's, for 1 of 1
    assert "75.0%" in cli("pairs", run_of("word").folder, tmp_path).out.splitlines()[-1]


def test_an_unknown_word_does_not_win_by_being_unknown(run_of, tmp_path):
    file = blimp(tmp_path / "p.jsonl", [("The cat sees a bird.", "The cat sees a xqzzkwpf.")])
    assert pairs(run_of("word"), file)["accuracy"] == 1


def test_a_spreadsheet_gives_the_same(run_of, tmp_path):
    lines = ["Sentence_Good;sentence_bad", *(" ;".join(pair) for pair in (RIGHT, WRONG, TIED))]
    text = "\r\n".join(lines).replace("é", "e\u0301", 5)
    (tmp_path / "p.csv").write_text(text, "utf-8-sig", newline="")
    clean = blimp(tmp_path / "p.jsonl", [RIGHT, WRONG, TIED])
    assert pairs(run_of("char"), tmp_path / "p.csv") == pairs(run_of("char"), clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"text": "a"}', "no records with the fields"),
        ("", "no records with the fields"),
        ('{"sentence_good": "a", "sentence_bad": "b"}\n{"sentence_good": "a"}', "record 2"),
        ('{"sentence_good": "a\\rb", "sentence_bad": "b"}', "one line"),
        ('{"sentence_good": "a", ', "not valid JSON"),
    ],
)
def test_bad_files_are_named(run_of, tmp_path, text, message):
    (tmp_path / "p.jsonl").write_text(text)
    done = cli("pairs", run_of("word").folder, tmp_path / "p.jsonl")
    assert done.status == 1 and message in done.err


def test_files_of_one_name_stay_apart(run_of, tmp_path):
    for folder, sentences in ("en", [RIGHT]), ("de", [WRONG] * 3):
        (tmp_path / folder).mkdir()
        blimp(tmp_path / folder / "a.jsonl", sentences)
    assert pairs(run_of("word"), [tmp_path / "en", tmp_path / "de"])["accuracy"] == 0.5


def test_a_blank_row_is_no_pair(run_of, tmp_path):
    (tmp_path / "p.csv").write_text("sentence_good,sentence_bad\na,b\n  \nc,d\n")
    assert pairs(run_of("word"), tmp_path / "p.csv")["pairs"] == 2
