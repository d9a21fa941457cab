import random
import re
import textwrap

import numpy as np
import pytest
from helpers import cli, records, rows, trained
from hypothesis import given
from hypothesis import strategies as st

from lmresearch.corpus import Block, Text
from lmresearch.evaluation import overlap
from lmresearch.evaluation.overlap import Passages


def novel(lines, seed=0, letters="abcdefghij"):
    pick = random.Random(seed)
    return [" ".join("".join(pick.choices(letters, k=4)) for _ in range(5)) for _ in range(lines)]


def share_seen(train, text, share=1):
    passages = Passages.fit(share, [Passages.observe(Block.of(train), share)])
    return passages.overlap(Text(text.encode()))


@given(*[st.text("abя ,\n1", min_size=20, max_size=90)] * 3)
def test_it_is_the_share_of_passages_by_a_slow_count(a, b, c):
    def passages(text):
        kept = re.sub(r"\W", "", re.sub(r"(?m)^([^\d\n]*)\d+", r"\1", text))
        return [kept[i : i + 40] for i in range(len(kept) - 39)]

    train, text = a + b + c + a, c + a + b + b
    known = [passage in passages(train) for passage in passages(text)]
    assert share_seen(train, text) == (pytest.approx(np.mean(known)) if known else None)


@pytest.mark.parametrize("letters", ["abcdefghij", "абвгдежзик"])
def test_a_sample_of_the_passages_gives_about_the_same_share(letters):
    old, new = ("\n".join(novel(n, seed, letters)) for n, seed in [(9000, 0), (3000, 1)])
    assert share_seen(old, old[: len(old) // 9] + new, 0.02) == pytest.approx(0.25, abs=0.04)


COPIES = {
    "numbered": lambda lines: "\n".join(f"{i}.\t{line}" for i, line in enumerate(lines * 2)),
    "one line": lambda lines: " ".join(lines * 2),
    "rewrapped": lambda lines: "\n".join([*lines, textwrap.fill(" ".join(lines), 61)]),
}


@pytest.mark.parametrize("copy", COPIES)
def test_a_text_twice_over_is_a_leak_and_train_says_so(job, tmp_path, copy, monkeypatch):
    monkeypatch.setattr(overlap, "KEPT_PASSAGES", 50_000)
    (tmp_path / "twice.txt").write_text(COPIES[copy](novel(3000)))
    assert (
        "also in the training text" in cli("train", *job, f"data.path={tmp_path / 'twice.txt'}").err
    )
    (row,) = rows(tmp_path)
    assert row["test"]["train_overlap"] > 0.6 and "overlap" in row["flags"]


@pytest.mark.parametrize("name", ["shakespeare", "ptb", "wikitext2"])
def test_clean_text_is_not_flagged(corpus, tmp_path, name):
    corpus(name)
    done = cli("train", f"data={name}", "model.order=1", f"output_dir={tmp_path}")
    assert "overlap" not in done.err and "overlap" not in rows(tmp_path)[0]["flags"]


def test_text_that_a_run_was_trained_on_is_flagged_without_the_corpus(job, tmp_path):
    notes, fresh = tmp_path / "notes.txt", tmp_path / "fresh.txt"
    notes.write_text("\n".join(novel(500)))
    fresh.write_text("\n".join(novel(500, seed=1)))
    seen, other = (trained(*job, f"data.path={file}").folder for file in (notes, fresh))
    moved = notes.rename(tmp_path / "moved.txt")
    assert "also in the training text" in cli("evaluate", seen, moved).err
    assert records(cli("evaluate", seen, fresh, "--json"))[0]["train_overlap"] == 0
    flagged = [r["runs"] for r in rows(seen, other, "--evaluate", moved) if "overlap" in r["flags"]]
    assert flagged == [[str(seen)]]
