import os
import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import AWKWARD, cli, encoded, fitted, options, prose
from hypothesis import given, settings
from hypothesis import strategies as st

from lmresearch import UserError
from lmresearch.models.ngram import Arpa, KneserNey, NGram
from lmresearch.models.ngram.arpa_writer import token_names, write_arpa
from lmresearch.tokenizers import BPE, Char, Word

# "a b" lacks its place as a suffix, as can happen after SRILM's pruning.
PRUNED = """
\\data\\
ngram 1=4
ngram 2=1
ngram 3=1

\\1-grams:
-0.60206 </s>
-99 <s> -0.30103
-0.30103 a -0.1
-0.60206 b

\\2-grams:
-0.124939 <s> a -0.30103

\\3-grams:
-0.30103 <s> a b

\\end\\
"""


def read(path, content):
    path.write_bytes(content)
    arpa, tokenizer = Arpa(str(path)), Word("whitespace")
    arpa.job = {"data": SimpleNamespace(settings={})}
    arpa.fit_tokenizer(tokenizer, None)
    return arpa.read(tokenizer), tokenizer


def slow_query(content, lines):
    """log10 P of each word and line end, by the format's definition."""
    rows = [line.split(b"\t") for line in content.split(b"\n") if b"\t" in line]
    table = {tuple(row[1].split(b" ")): (float(row[0]), float([*row, 0][2])) for row in rows}

    def p(gram):
        return table[gram][0] if gram in table else table.get(gram[:-1], (0, 0))[1] + p(gram[1:])

    return [p((b"<s>", *line[: t + 1])) for line in lines for t in range(len(line))]


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("tokenizer", [Word("whitespace", 1), Char(), BPE(400)], ids=type)
def test_an_export_scores_the_same_when_read_by_definition_and_by_us(tmp_path, tokenizer, order):
    text = prose(50) + (AWKWARD + "<s> <0x20> <UNK>\n") * 2
    train, asked = (
        encoded(fitted(tokenizer, text), text),
        encoded(tokenizer, prose(5, 1) + text[-90:]),
    )
    model = NGram(order).estimate(KneserNey(), train, train, tokenizer.vocab_size, tokenizer.eos)
    (tmp_path / "m").write_bytes(content := b"".join(write_arpa(model, tokenizer)))
    names, expected = token_names(tokenizer), model.log2_probabilities(asked)
    lines = [
        [names[i] for i in line]
        for line in np.split(asked, np.flatnonzero(asked == tokenizer.eos) + 1)
    ]
    assert np.array(slow_query(content, lines)) / np.log10(2) == pytest.approx(expected, abs=1e-5)
    assert Arpa(str(tmp_path / "m")).read(tokenizer).log2_probabilities(asked) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("name", [name for name in options("smoothing") if name != "mle"])
def test_every_smoother_comes_back_from_a_compressed_file(train, tmp_path, name):
    run = train(f"smoothing={name}", "model.order=3", "model.min_counts=[1,1,2]")
    assert cli("export", run.folder, "--format", "arpa", "--output", tmp_path / "m.gz").status == 0
    back = train("model=arpa", f"model.path={tmp_path / 'm.gz'}", "tokenizer.split=punctuation")
    assert back.result["test"]["bits_per_byte"] == pytest.approx(
        run.result["test"]["bits_per_byte"]
    )


@pytest.mark.parametrize(
    ("setting", "reason"),
    [("smoothing=mle", "probability 0"), ("model.across_lines=true", "across lines")],
)
def test_what_arpa_cannot_express_is_refused(train, tmp_path, setting, reason):
    with pytest.raises(UserError, match=reason):
        train(setting).export("arpa", tmp_path / "out/m")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("content", [PRUNED, "\ufeff" + PRUNED.replace("\n", " \r\n").rstrip()])
def test_a_pruned_file_without_unk(tmp_path, content):
    model, tokenizer = read(tmp_path / "m", content.encode())
    p = 2 ** model.log2_probabilities(encoded(tokenizer, "a b a b z\nb"))
    assert p == pytest.approx([0.75, 0.5, 0.5, 0.25 * 10**-0.1, 0, 0.25, 0.125], rel=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\end\\", "", "cut short"),
        ("ngram 2=1", "ngram 2=2", "promises"),
        ("<s> a b", "<s> a c", "not among"),
        ("-0.124939", "oops", "convert"),
        ("-0.124939", "0.5", "sum to"),
        ("ngram 3=1", "ngram 3=999999999999", "GB of memory"),
        ("\\data\\", "", "header"),
    ],
)
def test_a_bad_file_gets_a_message(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "m", PRUNED.replace(old, new).encode())


@settings(max_examples=300)
@given(
    st.integers(0, len(PRUNED)),
    st.integers(0, 12),
    st.sampled_from([b"", b" ", b"\n", b"a", b"9", b"nan", b"\xff", b"\0", b"<s>", b"</s>"]),
)
def test_a_mangled_file_is_refused_or_is_a_model(tmp_path_factory, at, dropped, inserted):
    content = PRUNED.encode()[:at] + inserted + PRUNED.encode()[at + dropped :]
    try:
        model, tokenizer = read(tmp_path_factory.getbasetemp() / "mangled", content)
    except UserError:
        return
    assert 0 <= model.step(encoded(tokenizer, "a")[None])[0].sum() < 1.02


@pytest.mark.skipif("KENLM_BIN" not in os.environ, reason="needs KenLM's programs in KENLM_BIN")
def test_kenlm_reads_ours_and_we_read_kenlms(corpus, train, tmp_path):
    def kenlm(program, *arguments, text):
        command = [f"{os.environ['KENLM_BIN']}/{program}", *map(str, arguments)]
        return subprocess.run(command, input=text, capture_output=True, check=True).stdout

    job = (
        f"data.path={corpus('shakespeare')}",
        "tokenizer.split=whitespace",
        "tokenizer.min_count=1",
    )
    run = train(*job)
    run.export("arpa", tmp_path / "ours")
    parts = {part: run.corpus_text(part).data.tobytes() for part in ("train", "test")}
    (tmp_path / "theirs").write_bytes(kenlm("lmplz", "-o", 5, "-S", "200M", text=parts["train"]))
    for file in tmp_path / "ours", tmp_path / "theirs":
        report = kenlm("query", "-v", "summary", file, text=parts["test"])
        expected = pytest.approx(float(re.search(rb"including OOVs:\s*(\S+)", report)[1]), rel=1e-5)
        assert run.result["test"]["perplexity"] == expected
        assert (
            train(*job, "model=arpa", f"model.path={file}").result["test"]["perplexity"] == expected
        )
