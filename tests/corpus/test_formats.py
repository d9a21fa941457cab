"""The same lines give the same text in every kind of file."""

import csv
import gzip
import io
import json
import re
import zipfile

import pyarrow
import pytest
from helpers import CASES, cli, prose, records, rows, trained
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from lmresearch import UserError
from lmresearch.corpus import decoding, reader
from lmresearch.corpus.reader import Reader

LINES = [*prose(40).splitlines(), "", '"Quoted," she said; twice', "  7", "a\tb|c", "the end"]
CLEAN = "".join(f"{line}\n" for line in LINES)


def table(rows, **dialect):
    csv.writer(out := io.StringIO(), **dialect).writerows(rows)
    return out.getvalue()


def as_parquet(columns):
    parquet.write_table(pyarrow.table(columns), out := io.BytesIO(), row_group_size=7)
    return out.getvalue()


def zipped(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


RECORDS = [{"id": i, "text": line} for i, line in enumerate(LINES)]
ROWS = [("id", "text"), *enumerate(LINES)]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
FILES = {
    "a.jsonl": JSON_LINES,
    "lines.json": JSON_LINES,
    "nulls.jsonl": '{"text": null}\n' + JSON_LINES + '{"id": NaN}\n\n',
    "ended.jsonl": "".join(json.dumps({"text": line + " \r\n"}) + "\n" for line in LINES),
    "a.json": json.dumps(RECORDS, indent=1),
    "strings.json": json.dumps(LINES),
    "wrapped.json": json.dumps({"version": "1", "data": RECORDS}),
    "columns.json": json.dumps({"text": dict(enumerate(LINES))}),
    "a.csv": table(ROWS),
    "excel.csv": "\ufeffsep=;\r\nMy notes;\r\n;\r\n"
    + table([("Id", "Text "), ("", ""), *ROWS[1:]], delimiter=";"),
    "twice.csv": table([*ROWS[:9], ROWS[0], (), *ROWS[9:]], lineterminator="\r"),
    "one-column.csv": table([["text"], *([line] for line in LINES)], delimiter=";"),
    "titled.csv": "Text\n" + table(ROWS),
    "late.json": json.dumps([{"id": 0}] * 1100 + RECORDS),
    "a.tsv": table(ROWS, delimiter="\t"),
    "a.csv.gz": gzip.compress(table(ROWS).encode()),
    "a.parquet": as_parquet({"id": range(len(LINES) + 1), "text": [None, *LINES]}),
    "a.parquet.gz": gzip.compress(as_parquet({"text": LINES})),
    "a.zip": zipped({"b/a.csv": table(ROWS), "__MACOSX/a": "x", "b/logo.png": b"\x89PNG\0"}),
}


@pytest.fixture
def read(tmp_path):
    def read(name, content, **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Reader(**settings).text(tmp_path / name, "FILE").data.tobytes().decode()

    return read


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_plain_text(read, monkeypatch, name, small):
    if small:  # chunks that end anywhere, and a text that goes to disk
        monkeypatch.setattr(decoding, "BLOCK_BYTES", 13)
        monkeypatch.setattr(reader, "IN_MEMORY_BYTES", 100)
    assert read(name, FILES[name]) == CLEAN


# In a TSV file, a cell with both a line end and a tab could as well be two rows.
@given(st.lists(st.text('ab ,;"\né', max_size=9) | st.text('a"\t'), min_size=1, max_size=6))
def test_any_records_come_back_from_each_table(tmp_path_factory, texts):
    texts, folder = [*texts, "end"], tmp_path_factory.getbasetemp()
    (folder / "r.txt").write_text("".join(text.removesuffix("\n") + "\n" for text in texts))
    (folder / "r.json").write_text(json.dumps([{"text": text} for text in texts]))
    for name, separator in ("r.csv", ";"), ("r.tsv", "\t"):
        (folder / name).write_text(table([("n", "text"), *enumerate(texts)], delimiter=separator))
    assert len({Reader().text(file, "FILE").sha256 for file in folder.glob("r.*")}) == 1


def test_other_ways_to_name_a_field(read):
    assert read("a.jsonl", '{"pair": {"en": "yes"}}', field="pair.en") == "yes\n"
    assert read("a.parquet", as_parquet({"pair": [{"en": "yes"}]}), field="pair.en") == "yes\n"
    assert read("a.tsv", 'ham\t"Hi" there\nspam\t"Win\n', field="2") == '"Hi" there\n"Win\n'
    assert read("a.csv", "3,a,one\n2,b,two\n", field="3") == "one\ntwo\n"
    assert read("a.tsv", 'id\ttext\n1\t"Go\n2\tnow"\n') == '"Go\nnow"\n'
    assert read("unicode.txt", "id\ttext\n1\tyes\n", field="text") == "yes\n"
    assert read("a.csv", 'id, text\n1, "a, b"\n') == "a, b\n"
    chat = '{"turns": [{"say": "hi"}, {"say": "ho"}]}\n{"turns": NaN}'
    assert read("a.jsonl", chat, field="turns.say") == "hi\nho\n"
    assert read("a.data", '{"body": "yes"}', field="body") == "yes\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "Title,\nid,body\n1,x\n",
            "It has: id, body. Name the one with the text: --field",
        ),
        ("a.csv", "id,type,body\n1,link,a\n2,text,b\n", "It has: id, type, body"),
        ("a.jsonl", '[{"text": "a"}]', "Name it .json"),
        ("a.csv", "", "is empty"),
        ("a.json", '[{"id": 1, "body": "x"}]', "It has: id, body"),
        ("a.parquet", as_parquet({"body": ["x"]}), "It has: body"),
        ("a.csv", "id,text\n1,a\n2,b, and c\n", "line 3: it has more cells"),
        ("a.csv", 'id,text\n1,"never closed\n2,b\n', "unexpected end"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2, is not valid JSON"),
        ("a.jsonl", '{"text": [{"a": "b"}]}\n', "Name one: --field text.KEY"),
        ("a.jsonl", '{"text": null}\n', "no text. Skipped 1 records"),
        ("a.parquet", b"PAR1 cut short", "Cannot read"),
        ("a.zip", b"PK cut short", "Cannot read"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0", "binary data"),
        ("a.txt", "naïve café\n".encode() + b"bro\xffken\n", "0xff on line 2.*is damaged. Mend"),
        ("a.txt", "Привет, мир".encode("cp1251"), "cp1251"),
        ("a.txt", "plain words".encode("utf-16-le"), "--encoding utf-16-le"),
    ],
    ids=range(17),
)
def test_a_bad_file_gets_its_true_cause(read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(name, content)


def test_json_and_csv_train_the_run_of_the_plain_text(job):
    files = [CASES / "formats" / name for name in ("text.txt", "array.json", "table.csv")]
    assert len({trained(*job, f"data.path={file}").folder for file in files}) == 1


def test_every_command_takes_the_runs_field_and_encoding_or_others(job, tmp_path):
    def saved(name, field, encoding):
        lines = (
            json.dumps({"text": "no", field: line}, ensure_ascii=False)
            for line in prose(90).splitlines()
        )
        (tmp_path / name).write_text("\n".join(lines), encoding)
        return tmp_path / name

    own, other = saved("a.jsonl", "body", "cp1252"), saved("b.jsonl", "other", "utf-16")
    (tmp_path / "plain.txt").write_text(prose(90), "cp1252")
    run = trained(*job, f"data.path={own}", "data.field=body", "data.encoding=cp1252")
    expected = run.evaluate(tmp_path / "plain.txt")
    for file, *flags in [own], [other, "--field=other", "--encoding=utf-16"]:
        assert records(cli("evaluate", run.folder, file, "--json", *flags)) == [expected]
        scored = records(cli("score", run.folder, file, "--json", *flags))
        assert [record["text"] for record in scored] == prose(90).splitlines()
        assert cli("tokenize", run.folder, file, *flags).out.count("\n") == 90
        assert (
            rows(run.folder, "--evaluate", file, *flags)[0]["evaluated"]["bits"] == expected["bits"]
        )
    assert cli("score", run.folder, stdin="The café").out.endswith("\tThe café\n")
    (tmp_path / "utf8.txt").write_text(prose(90), "utf-8")
    for file in saved("c.jsonl", "body", "utf-16"), tmp_path / "utf8.txt":  # the advice works
        advice = re.search(
            r"--encoding \S+", cli("leaderboard", run.folder, "--evaluate", file).err
        )
        assert rows(run.folder, "--evaluate", file, *advice[0].split())


def test_sentence_markers_are_noticed_and_can_be_read_as_such(job, tmp_path):
    marked = tmp_path / "marked.txt"
    marked.write_text("".join(f"<s> {line} </s>\r\n" for line in prose(600).splitlines()), "utf-8")
    assert "data.markers=true" in cli("train", *job, f"data.path={marked}").err
    run = trained(*job, f"data.path={marked}", "data.markers=true")
    assert run.result["test"] == trained(*job).result["test"]
    assert run.score("<s> The cat </s>") == run.score("The cat")


def test_a_run_reads_other_files_as_it_read_its_own(job, tmp_path):
    (tmp_path / "a.csv").write_text(table(ROWS), "utf-16-le", newline="")
    (tmp_path / "ascii.txt").write_text("hello world!!\n")
    run = trained(
        *job, f"data.path={tmp_path}/a.csv", "data.detect=false", "data.encoding=utf-16-le"
    )
    assert cli("score", run.folder, tmp_path / "a.csv").out.splitlines()[0].endswith("id,text")
    assert "--encoding utf-8" in cli("evaluate", run.folder, tmp_path / "ascii.txt").err


def test_a_named_field_is_never_ignored(job, tmp_path):
    folder = trained(*job).folder
    piped = cli("score", folder, "--field=text", stdin="id,text\n1,The cat\n")
    assert piped.out.endswith("\tThe cat\n") and piped.out.count("\n") == 1
    assert 'no field "nope"' in cli("train", *job, "data.field=nope").err
