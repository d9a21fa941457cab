"""Splits that exist are used, and the others are cut from all through the text."""

import json
import random

import pytest
from helpers import cli, prose, trained
from hypothesis import given
from hypothesis import strategies as st

import lmresearch
from lmresearch import UserError
from lmresearch.corpus import Text, UserText, splitting


def load(path, **settings):
    return UserText(path=str(path), **{"detect": True, "split": "spread"} | settings).load()


def lines(text):
    return text.data.tobytes().decode().splitlines()


def folder_of(tmp_path, names):
    """Each file holds its own name, many times."""
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        line = json.dumps({"text": name}) if ".json" in name else name
        (tmp_path / name).write_text(f"{line}\n" * 200)
    return tmp_path


@pytest.mark.parametrize(
    ("train", "valid", "test", "others"),
    [
        ("ptb.train.txt", "ptb.valid.txt", "ptb.test.txt", "README"),
        ("training_data/train.txt", "training_data/dev.txt", "training_data/test.txt", "README"),
        ("train-0-1a2b3c4d5e.txt train-1-ffee00aa11.txt", "dev_a.txt dev_b.txt", "test.txt", ""),
        ("wiki.train.tokens", "wiki.dev.tokens", "wiki.eval.tokens", ""),
        ("train/a.txt train/test_b.txt", "val/a.txt", "test/a.txt", "LICENSE"),
        (
            "d/train-00000-of-00002.jsonl d/train-00001-of-00002.jsonl",
            "d/validation-00000-of-00001.jsonl",
            "d/test-00000-of-00001.jsonl",
            "README.md dataset_infos.json",
        ),
        ("My_Training_Set.txt", "my_dev1.txt my_dev2.txt", "my-testing.txt", ""),
    ],
)
def test_splits_by_name(tmp_path, train, valid, test, others):
    corpus = load(folder_of(tmp_path, f"{train} {valid} {test} {others}"))
    for text, names in zip(corpus.texts.values(), (train, valid, test), strict=True):
        assert lines(text) == [name for name in names.split() for _ in range(200)]
    assert all(name in corpus.report[-1] for name in others.split())


def test_a_tables_readme_is_no_text_but_that_of_some_notes_is(tmp_path):
    for name, expected in ("a.jsonl", {"a.jsonl"}), ("a.md", {"a.md", "README.md"}):
        assert {*lines(load(folder_of(tmp_path / name, f"{name} README.md")).train)} == expected


def test_globs_settle_an_ambiguous_layout(tmp_path):
    folder_of(tmp_path, "en/train.txt en/test.txt de/train.txt de/test.txt")
    corpus = load(tmp_path / "*/train.txt", test_path=str(tmp_path / "*/test.txt"))
    assert {*lines(corpus.train)} == {"en/train.txt", "de/train.txt"}


@pytest.mark.parametrize(
    "names", ["work/a.md dev/python.md", "long_training.md blood_test.md monday.md"]
)
def test_a_few_notes_are_notes(tmp_path, names):
    assert {*lines(load(folder_of(tmp_path, names)).train)} == {*names.split()}


def test_a_named_field_leaves_out_the_scripts_beside_a_dataset(tmp_path):
    corpus = load(folder_of(tmp_path, "data/train.jsonl data/test.jsonl train.py"), field="text")
    assert {*lines(corpus.train)} == {"data/train.jsonl"}


def test_the_splits_of_a_folder_are_not_scored_as_one_text(job, tmp_path):
    run, folder = trained(*job), folder_of(tmp_path / "d", "train.txt test-0.txt test-1.txt")
    assert "several splits" in cli("evaluate", run.folder, folder).err
    assert "Reading test-0.txt, test-1.txt" in cli("evaluate", run.folder, folder / "test*").err


def test_a_missing_split_is_cut_from_the_training_text(tmp_path):
    corpus = load(folder_of(tmp_path, "train.txt test.txt"))
    assert {*lines(corpus.valid)} == {"train.txt"} and len(lines(corpus.test)) == 200


@pytest.mark.parametrize(
    "names",
    [
        "corpus.txt test.txt",
        "valid.txt test.txt",
        "ptb.train.txt ptb.char.train.txt ptb.test.txt",
        "train.en train.de test.en test.de",
        "train_text.txt train_labels.txt test_text.txt test_labels.txt",
        "train.txt train.jsonl test.txt",
        "en/train.txt en/test.txt de/train.txt de/test.txt",
        "train.txt train_dev.txt test.txt",
        "train.txt test.txt all-of-it.txt",
    ],
)
def test_an_ambiguous_layout_is_never_joined_unasked(tmp_path, names):
    with pytest.raises(UserError, match=r"ambiguous.*data\.detect=false"):
        load(folder_of(tmp_path, names))
    assert load(tmp_path, detect=False).train


def test_a_note_with_a_splits_name_in_its_title_is_a_note(tmp_path):
    names = "blood_test.md training_plan.md latest.md " + " ".join(f"{c}.md" for c in "abcdefgh")
    corpus = load(folder_of(tmp_path, names))
    assert {*lines(corpus.train)} == {*names.split()}


def test_the_penn_treebank_as_it_is_downloaded(corpus, job, tmp_path):
    (folder := tmp_path / "data").mkdir()
    for file in corpus("ptb").glob("*.txt"):
        (folder / f"ptb.{file.name}").symlink_to(file.resolve())
    words = "tokenizer.split=whitespace", "tokenizer.min_count=1", "model.order=3"
    test = trained(*job, f"data.path={folder}", *words).result["test"]
    assert test["perplexity"] == pytest.approx(148.3, abs=0.05)


def test_a_glob_below_a_folder_with_brackets(tmp_path):
    (folder := tmp_path / "v2 [final]").mkdir()
    assert {*lines(load(folder_of(folder, "a.txt b.md") / "*.txt").train)} == {"a.txt"}


def test_it_says_what_it_read_and_skips_what_is_no_text_or_is_ours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text(prose(300), "utf-8")
    (tmp_path / "logo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    run = trained("data=text", "data.path=.")
    for format, output in ("arpa", "m.gz"), ("tokenizer", "tokenizer.json"), ("splits", "splits"):
        run.export(format, output)
    for output in "board.md", "board.html", "board.csv", "board.json", "board.txt":
        cli("leaderboard", "--output", output)
    (tmp_path / "scores.jsonl").write_text(cli("score", run.folder, "notes.txt", "--json").out)
    done = cli("train", "data=text", "data.path=.", "model.order=2")
    assert lmresearch.load(done.out.split()[0]).result["train_text"] == run.result["train_text"]
    assert f"test: {run.result['test']['bytes']:,} bytes in " in done.err
    assert "from 1 document in 1 file: notes.txt" in done.err and "logo.png: not text" in done.err


def test_held_out_text_comes_from_all_through_a_sorted_list(tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"{i:09}\n" for i in range(20_000)))
    corpus = load(tmp_path / "a.txt")
    assert sorted(*lines(text) for text in corpus.texts.values()) == [
        f"{i:09}" for i in range(20_000)
    ]
    for text in corpus.valid, corpus.test:
        assert len(text.spans) == 32 and len(text) == 10_000
        assert len({int(line) // 2000 for line in lines(text)}) == 10


def test_a_document_is_not_cut(tmp_path):
    sizes = random.Random(0).choices(range(1, 9), k=2000)
    records = (json.dumps({"text": f"document {i}\n" * size}) for i, size in enumerate(sizes))
    (tmp_path / "a.jsonl").write_text("\n".join(records))
    corpus = load(tmp_path / "a.jsonl")
    documents = [{*lines(text)} for text in corpus.texts.values()]
    assert sum(map(len, documents)) == 2000 and len(corpus.test.spans) > 25
    for found, line in zip(documents, corpus.report, strict=True):
        assert f"from {len(found):,} documents" in line


@pytest.mark.parametrize("unit", ["word ", "字"])
def test_one_enormous_line_is_cut_between_words_or_characters(tmp_path, unit):
    (tmp_path / "a.txt").write_text(unit * 100_000, "utf-8")
    test = load(tmp_path / "a.txt").test
    assert len(test.spans) == 32 and lines(test)[0] in (unit * 5000, unit * 5001)


@given(st.text("ab é\n", min_size=40, max_size=60), st.integers(1, 300))
def test_a_spread_split_loses_and_repeats_nothing(unit, repeats):
    text = Text(("x\ny\nz\n" + unit * repeats + "x\n").encode())
    parts = splitting.with_training_text(text, splitting.spread(text, ["valid", "test"], "text"))
    edges = sorted(*part.spans for part in parts.values())
    assert [start for start, _ in edges] == [0, *(end for _, end in edges[:-1])]
    assert edges[-1][1] == text.size
    assert all(part.data.tobytes().decode() for part in parts.values())


def test_exported_splits_train_the_same_run(job, tmp_path):
    (tmp_path / "a.txt").write_text(prose(3000).replace("!\n", "!\n\n\n"), "utf-8")
    run = trained(*job, f"data.path={tmp_path / 'a.txt'}")
    for _ in range(2):
        assert cli("export", run.folder, "--format=splits", f"--output={tmp_path}/out").status == 0
    assert trained(*job, f"data.path={tmp_path / 'out'}").folder == run.folder
    assert "not empty" in cli("export", run.folder, "--format=splits", f"--output={tmp_path}").err


def test_a_tiny_text_can_be_trained_on_whole(job, tmp_path):
    (tmp_path / "sam.txt").write_text("I am Sam\nSam I am\nI do not like green eggs and ham\n")
    job = *job, f"data.path={tmp_path / 'sam.txt'}", "model.order=2", "smoothing=mle"
    assert "data.split=none" in cli("train", *job).err
    run = trained(*job, "data.split=none", "tokenizer.min_count=1")
    assert run.next_token_probabilities("I")[run.tokenizer.encode("am")[0]] == pytest.approx(2 / 3)
    assert run.result["test"]["train_overlap"] == 1


def test_a_large_text_is_sampled_evenly_at_line_ends():
    text = Text("".join(f"{i:09}\n" for i in range(10_000)).encode())
    sample = lines(text.sample(5000, parts=10))
    assert 500 <= len(sample) <= 510 and {len(line) for line in sample} == {9}
    assert len({int(line) // 1000 for line in sample}) == 10
