"""What `score`, `evaluate`, `sample` and `complete` show."""

import os

import numpy as np
import pytest
from helpers import CASES, cli, prose, records, spawn, trained
from hypothesis import given
from hypothesis import strategies as st

from lmresearch.generation import sampling

TOKENIZERS = [
    "tokenizer=char",
    "tokenizer=bpe tokenizer.vocab_size=300",
    "tokenizer=bpe tokenizer.vocab_size=300 tokenizer.across_spaces=true",
    "tokenizer=word",
    "tokenizer.split=whitespace",
    *(
        f"tokenizer=pretrained tokenizer.name={CASES}/pretrained/{n}.json"
        for n in ("suffix", "words")
    ),
]
PIECES = st.lists(
    st.sampled_from("The the cat otter a . , $ ( é 你 7 <unk>".split()), min_size=1, max_size=4
)


@pytest.fixture(scope="module", params=TOKENIZERS, ids=lambda text: text[-24:])
def run(request, text_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return trained(
        "data=text", f"data.path={text_file}", f"output_dir={folder}", *request.param.split()
    )


@given(PIECES, PIECES, st.sampled_from(["", " "]))
def test_a_continuation_has_the_bits_of_the_same_tokens_in_the_whole_line(run, before, after, gap):
    prompt, line = " ".join(before), gap + " ".join(after)
    (scored,) = run.score([line], prompt)
    keeps_spaces = run.result["tokenizer"] in ("char", "bpe")
    (whole,) = run.score([prompt + line if keeps_spaces else f"{prompt} {line}"])
    assert scored["token_bits"] == pytest.approx(whole["token_bits"][-scored["tokens"] :])
    if run.result["tokenizer"] != "bpe":  # whose merges may cross the join
        assert scored["tokens"] == len(run.tokenizer.encode(line)) + 1


def test_the_cost_shown_includes_the_residual_bits(job, tmp_path):
    folder, lines = trained(*job).folder, "xq zzk wpf vvb é\nThe cat sees a king, and runs!\n"
    junk, english = records(cli("score", folder, "--json", stdin=lines))
    assert junk["total_bits"] == junk["bits"] + junk["residual_bits"] > 2 * junk["bits"]
    assert junk["bits_per_byte"] == junk["total_bits"] / 18
    for flags in [], ["--explain"]:
        shown = [
            float(x.split()[0]) for x in cli("score", folder, *flags, stdin=lines).out.splitlines()
        ]
        assert shown == pytest.approx([junk["total_bits"], english["total_bits"]], abs=1e-3)
    (tmp_path / "junk").write_text(junk["text"], "utf-8")
    whole = records(cli("evaluate", folder, tmp_path / "junk", "--json"))[0]
    assert whole["bits_per_byte"] == pytest.approx(junk["bits_per_byte"])


def test_a_prompt_does_not_run_into_a_mark_on_ptb(corpus, tmp_path):
    corpus("ptb")
    folder = trained("data=ptb", "model.order=3", f"output_dir={tmp_path}").folder
    (scored,) = records(
        cli("score", folder, "--prompt", "a loss of", "--json", stdin="$ N million")
    )
    assert scored["bits"] == pytest.approx(4.59, abs=0.005)


def test_the_speller_learns_from_the_vocabulary(corpus, tmp_path):
    corpus("shakespeare")
    job = "data=shakespeare", "model.order=3", f"output_dir={tmp_path}"
    full, tiny = trained(*job, "tokenizer.min_count=1"), trained(*job, "tokenizer.vocab_size=10")
    assert 20 < full.score("unworthiness")[0]["residual_bits"] < 35
    assert full.result["valid"]["bits_per_byte"] < tiny.result["valid"]["bits_per_byte"]


def test_an_infinite_score_comes_with_its_reason(job):
    done = cli("train", *job, "smoothing=mle")
    assert "have probability 0, and without them the perplexity is" in done.out
    assert "Unsmoothed models" in done.err
    assert "probability 0" in cli("score", done.out.split()[0], stdin="a a a").err


def test_text_of_unknown_words_is_called_that(job, tmp_path):
    random = np.random.default_rng(0)
    lines = ("".join(map(chr, random.integers(0x4E00, 0x4F00, 9))) for _ in range(300))
    (tmp_path / "chinese.txt").write_text("\n".join(lines), "utf-8")
    said = cli("train", *job, f"data.path={tmp_path / 'chinese.txt'}").err
    assert "100% of the bits" in said and "unknown" in said and "tokenizer=bpe" in said
    assert "Note" not in cli("train", *job).err


@pytest.mark.parametrize("name", ["suffix", "words"])
def test_a_pretrained_tokenizer_writes_what_its_own_decoder_does(job, name):
    folder = CASES / "pretrained"
    run = trained(
        *job,
        f"data.path={folder}/text.txt",
        "tokenizer=pretrained",
        f"tokenizer.name={folder}/{name}.json",
    )
    words = {*(folder / "text.txt").read_text().split()}
    sample = run.sample("the miller", 40, temperature=0).split()
    assert len(sample) > 8 and {*sample[:-1]} <= words
    assert run.complete("the miller sees the otter at", 1)[0]["word"] == "dawn"


@pytest.mark.parametrize("tokenizer", ["word", "char", "bpe"])
def test_completions_are_words_as_the_text_has_them(job, tmp_path, tokenizer):
    lines = ["I don't know", "I don't care", "I said 'no' - twice", "my mother-in-law knows"]
    (tmp_path / "a.txt").write_text("\n".join(lines * 50))
    run = trained(
        *job, f"data.path={tmp_path / 'a.txt'}", f"tokenizer={tokenizer}", "model.order=9"
    )
    found = {record["word"]: record["probability"] for record in run.complete("I", 2)}
    assert found == pytest.approx({"don't": 2 / 3, "said": 1 / 3}, abs=0.05)
    assert run.complete("my", 1)[0]["word"] == "mother-in-law"


def test_cloze_shares_are_the_probabilities_of_the_whole_lines(job):
    run = trained(*job)
    found = run.cloze("The ___ sees a dog.", ["cat", "fox", "zebra"])
    p = np.exp2([-run.score(record["text"])[0]["total_bits"] for record in found])
    assert [record["probability"] for record in found] == pytest.approx(p / p.sum())


def test_temperature_divides_the_log_probabilities():
    p = np.array([[0.2, 0.8]])
    assert sampling._shaped(p, p > 0, 0.5, None, 1.0)[0] == pytest.approx([1 / 16, 1])


def test_many_samples_are_drawn_in_chunks_that_change_none(job, tmp_path, monkeypatch):
    (tmp_path / "words.txt").write_text(" ".join(map(str, range(30_000))) + "\n" + prose(99))
    run = trained(*job, f"data.path={tmp_path / 'words.txt'}", "tokenizer.min_count=1")
    few = run.samples(9, tokens=3, top_p=0.9, seed=0)
    monkeypatch.setattr(sampling, "CHUNK_CELLS", 60_000)
    assert run.samples(9, tokens=3, top_p=0.9, seed=0) == few
    batches, step = [], run.model.step
    monkeypatch.setattr(
        run.model, "step", lambda ids, state: batches.append(len(ids)) or step(ids, state)
    )
    assert len(run.samples(9, tokens=1)) == sum(batches) == 9 and max(batches) == 2


@pytest.mark.parametrize(
    "setting", [{"PYTHONIOENCODING": "cp1252"}, {"LC_ALL": "C", "PYTHONUTF8": "0"}]
)
def test_output_is_utf8_under_any_locale(job, tmp_path, setting):
    (tmp_path / "line").write_text("Привет 🐕", "utf-8")
    process = spawn("score", trained(*job).folder, tmp_path / "line", env=os.environ | setting)
    assert process.communicate()[0].endswith("Привет 🐕\n")
