import bz2
import gzip
import json
import lzma
import unicodedata

import pytest
from helpers import prose
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

from lmresearch import UserError
from lmresearch.corpus import Text, UserText, decoding, source, splitting

CLEAN = prose(200)


def parts(path, **settings):
    corpus = UserText(path=str(path), detect=True, **settings).load()
    return [
        b"".join(b.data.tobytes() for b in text.blocks()).decode() for text in corpus.texts.values()
    ]


def saved(tmp_path, content, name="text.txt"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


SAVES = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "trailing blanks": CLEAN.replace("\n", " \t\r\n"),
    "blank lines at the end": CLEAN + "\n \n\n",
    "no last newline": CLEAN[:-1],
}


@pytest.mark.parametrize("chunk", [7, 1 << 20])
@pytest.mark.parametrize("save", SAVES)
def test_any_ordinary_save_gives_the_clean_text(tmp_path, monkeypatch, save, chunk):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", chunk)
    assert "".join(parts(saved(tmp_path, SAVES[save]))) == CLEAN


def test_untidied_text_is_kept_byte_for_byte(tmp_path):
    text = SAVES["bom"].replace("\n", " \r\n")
    assert "".join(parts(saved(tmp_path, text), tidy=False)) == text


@pytest.mark.parametrize("suffix", ["gz", "xz", "bz2", "zst"])
def test_compressed(tmp_path, suffix):
    with xopen(tmp_path / f"text.{suffix}", "wb", threads=0) as file:
        file.write(CLEAN.encode())
    assert "".join(parts(tmp_path / f"text.{suffix}")) == CLEAN


def test_json_lines(tmp_path):
    records = "".join(json.dumps({"body": line}) + "\r\n" for line in CLEAN.splitlines())
    path = saved(tmp_path, "\ufeff" + records + "\n", "a.JSONL")
    assert "".join(parts(path, field="body")) == CLEAN
    with pytest.raises(UserError, match=r"It has: body.*data\.field"):
        parts(path)


def test_folder_and_glob_join_files_in_order_without_hidden_ones(tmp_path):
    saved(tmp_path, b"\0", ".DS_Store")
    saved(tmp_path, CLEAN, "b.txt")
    saved(tmp_path, "first", "a.txt")
    assert "".join(parts(tmp_path)) == "".join(parts(tmp_path / "*.txt")) == "first\n" + CLEAN


def test_a_folder_that_comes_split(tmp_path):
    saved(tmp_path, "a\n", "train.txt")
    saved(tmp_path, gzip.compress(b"b\n"), "valid.txt.gz")
    saved(tmp_path, "c\n", "test.txt")
    saved(tmp_path, "d\n", "train2.txt")
    assert parts(tmp_path) == ["a\nd\n", "b\n", "c\n"]


def test_a_held_out_file_inside_the_training_folder_is_not_trained_on(tmp_path):
    saved(tmp_path, CLEAN, "a.txt")
    train, valid, test = parts(tmp_path, test_path=str(saved(tmp_path, "secret\n", "b.txt")))
    assert (train + valid, test) == (CLEAN, "secret\n")


def test_split_is_90_5_5_at_line_ends(tmp_path):
    assert [part.count("\n") for part in parts(saved(tmp_path, "123456789\n" * 200))] == [
        180,
        10,
        10,
    ]


def test_held_out_parts_are_capped(tmp_path, monkeypatch):
    monkeypatch.setattr(splitting, "MAX_HELD_OUT_BYTES", 95)
    assert [len(part) for part in parts(saved(tmp_path, "123456789\n" * 2000))[1:]] == [90, 90]


@pytest.mark.parametrize("unit", ["word ", "字"])
def test_one_enormous_line(tmp_path, unit):
    sizes = [len(part) / len(unit) for part in parts(saved(tmp_path, unit * 100_000))]
    assert sizes == pytest.approx([90_000, 5_000, 5_000], abs=3)


@given(st.text("ab é\n", min_size=1, max_size=60))
def test_a_split_loses_nothing(text):
    try:
        corpus = source.split(Text(text.encode()), "text")
    except UserError:
        assert len(text.rstrip()) < 20 or len(text.split()) < 4
    else:
        pieces = [part.data.tobytes().decode() for part in corpus.texts.values()]
        assert all(pieces) and "".join(pieces) == text


def test_train_fraction_leaves_held_out_text_alone(tmp_path):
    whole, half = (parts(saved(tmp_path, CLEAN), train_fraction=share) for share in (1, 0.5))
    assert half[1:] == whole[1:] and whole[0].startswith(half[0])
    assert len(half[0]) / len(whole[0]) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (b"", "a.txt", "empty"),
        (b" \r\n\n", "a.txt", "empty"),
        (b"a", "a.txt", "too short"),
        (b"ab\0cd", "a.txt", "binary"),
        (b"ok\ncaf\xe9\n", "a.txt", r"byte 0xe9 on line 2.*data\.encoding=cp1252"),
        ("text".encode("utf-16"), "a.txt", r"data\.encoding=utf-16"),
        (lzma.compress(CLEAN.encode())[:-40], "a.xz", "Cannot read"),
        (bz2.compress(CLEAN.encode()), "a.gz", "Cannot read"),
    ],
    ids=range(8),
)
def test_bad_files_get_a_message(tmp_path, content, name, message):
    with pytest.raises(UserError, match=message):
        parts(saved(tmp_path, content, name))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(tmp_path, encoding):
    assert "".join(parts(saved(tmp_path, CLEAN.encode(encoding)), encoding=encoding)) == CLEAN
