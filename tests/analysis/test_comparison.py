import re
import shutil
from collections import Counter

import numpy as np
import pytest
from helpers import cli, prose, records

from lmresearch.analysis import compare

BREAKDOWNS = "frequency", "position", "repetition"


@pytest.mark.parametrize("other", ["char", "phrases", "lstm"])
@pytest.mark.parametrize("split", ["valid", "test"])
def test_each_breakdown_adds_up_to_the_boards_difference(run_of, other, split):
    runs = run_of("word"), run_of(other)
    found, scores = compare(*runs, split=split), [r.result[split]["bits_per_byte"] for r in runs]
    assert found["overall"]["bits_per_byte"] == pytest.approx(scores, rel=1e-5)
    gap = found["overall"]["difference"]
    assert gap["low"] < gap["value"] < gap["high"]
    for key in BREAKDOWNS:
        assert sum(group["contribution"] for group in found[key]) == pytest.approx(gap["value"])


def test_groups_and_passages_against_a_count_by_hand(run_of, tmp_path):
    lines = ["The cat sees a cat", "qqq dog qqq", "", "The fox"]
    (file := tmp_path / "text.txt").write_text("\n".join(lines))
    runs = run_of("word"), run_of("char")
    found = compare(*runs, file, top=9)
    counts = {key: {group["group"]: group["words"] for group in found[key]} for key in BREAKDOWNS}
    assert counts["position"] == {"first word": 3, "second": 3, "3-5": 4, "line end": 4}
    assert counts["repetition"] == {"new": 7, "1-20 words back": 3, "line end": 4}
    seen = Counter(re.findall(r"\w+", bytes(runs[0].corpus_text("train").data).decode()))
    common = sum(100 <= seen[word] < 1000 for word in " ".join(lines).split())
    assert counts["frequency"]["never"] == 2 and counts["frequency"]["100-999"] == common
    passages = sorted([*found["passages"][0], *found["passages"][1]], key=lambda p: p["line"])
    expected = [[record["total_bits"] for record in run.score(lines)] for run in runs]
    assert [passage["text"] for passage in passages] == lines
    assert (
        pytest.approx(np.array(expected)) == np.array([passage["bits"] for passage in passages]).T
    )
    assert all(passage["bits"][0] < passage["bits"][1] for passage in found["passages"][0])
    assert found["frequency"][0]["difference"]["low"] is None  # two words are too few


def test_a_run_does_not_differ_from_itself(run_of):
    found = compare(run_of("char"), run_of("char"))
    assert found["overall"]["difference"] == {"value": 0, "low": 0, "high": 0}
    assert found["passages"] == [[], []] and not found["notes"]


def test_impossible_words_sizes_and_leaks_are_noted(run_of, text_file):
    (found,) = records(cli("compare", run_of("mle").folder, run_of("word").folder, "--json"))
    assert "probability 0" in " ".join(found["notes"]) and found["overall"]["bits_per_byte"][0] > 0
    out = cli("compare", run_of("lstm").folder, run_of("word").folder, text_file).out
    assert "-fold in parameters" in out and "A was trained on" in out and "line end" in out


def test_a_missing_corpus_is_named(train, tmp_path):
    (own := tmp_path / "own.txt").write_text(prose(200, seed=3))
    run = train(f"data.path={own}")
    shutil.move(own, tmp_path / "moved.txt")
    done = cli("compare", run.folder, run.folder)
    assert done.status == 1 and "needs the corpus" in done.err
