"""ARPA files as other tools write them, and exports as other tools read them."""

import os
import re
import subprocess

import pytest
from helpers import CASES, cli, prose, trained

from lmresearch import UserError

ARPA = CASES / "arpa"
RED_FOX = (ARPA / "preamble.arpa").read_text().partition("follows.\n")[2]


@pytest.fixture
def bits_a_line(job, tmp_path):
    def score(content, line, *more):
        (tmp_path / "m.arpa").write_bytes(content)
        (tmp_path / "a.txt").write_text(f"{line}\n" * 40, "utf-8")
        paths = f"model.path={tmp_path / 'm.arpa'}", f"data.path={tmp_path / 'a.txt'}"
        test = trained(*job, "model=arpa", *paths, *more).result["test"]
        assert test["unknown_rate"] == 0
        return test["bits_per_token"] * 3

    return score


@pytest.mark.parametrize(
    ("name", "line"),
    [("preamble", "red fox"), ("upper-unk", "red fox"), ("no-break-space", "red 10\u00a0kg")],
)
def test_the_ways_of_other_tools(bits_a_line, name, line):
    assert bits_a_line((ARPA / f"{name}.arpa").read_bytes(), line) == pytest.approx(5)


@pytest.mark.parametrize(
    "word",
    ["cafe\u0301", "<0x41>", "<0x0A>", "<0xE9>", "a\u3000b", "a\u2028b", "a\x85b", "\\2-grams:"],
)
def test_a_word_in_both_the_file_and_the_text_is_never_unknown(bits_a_line, word):
    assert bits_a_line(RED_FOX.replace("fox", word).encode(), f"red {word}") == pytest.approx(5)


def test_a_file_in_another_encoding(bits_a_line):
    content = RED_FOX.replace("fox", "café").encode("latin-1")
    with pytest.raises(AssertionError, match=r"Name its encoding: model\.encoding="):
        bits_a_line(content, "red café")
    assert bits_a_line(content, "red café", "model.encoding=latin-1") == pytest.approx(5)


def test_a_closed_vocabulary_gets_a_perplexity_without_the_unknown_words(job):
    files = f"model.path={ARPA / 'closed.arpa'}", f"data.path={ARPA / 'closed.txt'}"
    done = cli("train", *job, "model=arpa", *files)
    assert "without them the perplexity is 2.297" in done.out and "without <unk>" in done.err
    again = cli("train", *job, "model=arpa", *files, "tokenizer.vocab_size=3")
    assert "tokenizer.vocab_size has no effect" in again.err and again.out == done.out


@pytest.mark.parametrize(
    "settings",
    [
        "model=ngram",
        "tokenizer.lowercase=true",
        "tokenizer=char",
        "tokenizer=bpe tokenizer.vocab_size=280",
    ],
)
def test_an_export_read_back_scores_as_before(job, tmp_path, settings):
    run = trained(*job, *settings.split())
    run.export("arpa", tmp_path / "m.arpa")
    back = trained(*job, "model=arpa", f"model.path={tmp_path / 'm.arpa'}")
    for key in "tokens", "bits", "bits_per_byte", "unknown_rate":
        assert back.result["test"][key] == pytest.approx(run.result["test"][key])


def test_every_line_below_the_top_order_has_a_back_off_weight(job, tmp_path):
    trained(*job, "model.order=3", "model.min_counts=2").export("arpa", tmp_path / "m")
    sections = re.split(r"\\\d-grams:\n", (tmp_path / "m").read_text("utf-8"))[1:]
    tabs = [{line.count("\t") for line in part.split("\n\n")[0].splitlines()} for part in sections]
    assert tabs == [{2}, {2}, {1}]


@pytest.mark.parametrize("pattern", ["", "*"])
def test_an_export_never_replaces_a_file_in_a_folder_of_text(job, text_file, tmp_path, pattern):
    (corpus := tmp_path / "corpus").mkdir()
    (corpus / "a.txt").write_bytes(text_file.read_bytes())
    run = trained(*job, f"data.path={corpus / pattern}")
    with pytest.raises(UserError, match="not overwritten"):
        run.export("arpa", corpus / "a.txt")
    for _ in range(2):  # an earlier export is no part of the text
        run.export("arpa", corpus / "model.arpa")
    with pytest.raises(UserError, match="not a format"):
        run.export("split", tmp_path / "splits")


def test_an_output_replaces_no_file_that_is_read_under_other_settings(job, text_file, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    (corpus / "a.txt").write_bytes(text_file.read_bytes())
    (corpus / "b.txt").write_text(RED_FOX)
    run = trained(*job, f"data.path={corpus}", "data.detect=false")
    with pytest.raises(UserError, match="not overwritten"):
        run.export("arpa", corpus / "b.txt")
    (unseen := tmp_path / "unseen").mkdir()
    (unseen / "a.txt").write_text("The cat sees a dog.\n", "utf-16")
    flags = "--evaluate", unseen, "--encoding", "utf-16", "--output", unseen / "a.txt"
    assert "not overwritten" in cli("leaderboard", run.folder, *flags).err


def test_an_export_never_replaces_the_text_or_the_run(job, text_file):
    run = trained(*job)
    for output in text_file, run.folder / "result.json":
        assert (
            "not overwritten"
            in cli("export", run.folder, "--format=arpa", f"--output={output}").err
        )


def test_text_is_written_as_the_words_of_the_export(job):
    words, characters = (trained(*job, f"tokenizer={name}").folder for name in ("word", "char"))
    assert cli("tokenize", words, stdin="The cat, zz!\n\n").out == "The cat , <unk> !\n\n"
    assert cli("tokenize", characters, stdin="a é").out == "a <0x20> é\n"


@pytest.mark.skipif("KENLM_BIN" not in os.environ, reason="needs KenLM's programs in KENLM_BIN")
@pytest.mark.parametrize("tokenizer", ["word", "char", "bpe"])
def test_kenlm_gives_our_perplexity_on_our_tokens(job, tmp_path, tokenizer):
    run, file = trained(*job, f"tokenizer={tokenizer}", "model.order=5"), tmp_path / "a.txt"
    run.export("arpa", tmp_path / "m")
    file.write_text(prose(20, seed=4), "utf-8")
    command = [f"{os.environ['KENLM_BIN']}/query", "-v", "summary", tmp_path / "m"]
    report = subprocess.check_output(
        command, input=cli("tokenize", run.folder, file).out, text=True
    )
    theirs = float(re.search(r"including OOVs:\s*(\S+)", report)[1])
    assert run.evaluate(file)["perplexity"] == pytest.approx(theirs, rel=1e-5)
