import json
import shutil
from collections import Counter

import numpy as np
import pytest
from helpers import TINY, cli, prose, records

import lmresearch
from lmresearch import UserError
from lmresearch.generation import sampling
from lmresearch.support.strings import Strings

KINDS = {
    "word-ngram": [],
    "char-ngram": ["tokenizer=char", "model.order=14"],
    "bpe-ngram": ["tokenizer=bpe", "tokenizer.vocab_size=300"],
    "phrases-ngram": ["tokenizer=bpe", "tokenizer.vocab_size=280", "tokenizer.across_spaces=true"],
    "word-lstm": ["model=lstm", *TINY, "trainer.max_steps=300", "trainer.batch_size=16"],
    "bpe-transformer": [
        "tokenizer=bpe",
        "model=transformer",
        *TINY,
        "model.width=32",
        "model.layers=1",
        "trainer.max_steps=300",
        "trainer.batch_size=16",
        "model.context=8",
    ],
}


@pytest.fixture(scope="module", params=KINDS)
def run(request, text_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return lmresearch.train(
        ["data=text", f"data.path={text_file}", f"output_dir={folder}", *KINDS[request.param]]
    )


def test_score_takes_each_line_on_its_own(run):
    lines = ["The cat sees a dog.", "", "zebra 🐕 café"]
    scored = records(cli("score", run.folder, "--json", stdin="\ufeff" + " \r\n".join(lines)))
    for line, record in zip(lines, scored, strict=True):
        bits = -run.model.log2_probabilities(np.array(run.tokenizer.encode(line + "\n")))
        assert (record["text"], record["tokens"]) == (line, len(bits))
        assert record["token_bits"] == pytest.approx(bits, abs=1e-4)
        assert record["bits"] == pytest.approx(run.score([line])[0]["bits"], abs=1e-4)


@pytest.mark.parametrize("prompt", ["The cat", "The fox likes a dog.\nThe cat"])
def test_a_prompt_is_context_and_is_not_scored(run, prompt):
    (record,) = run.score([" sees a dog."], prompt)
    whole = -run.model.log2_probabilities(np.array(run.tokenizer.encode(f"{prompt} sees a dog.\n")))
    if run.result["settings"].get("tokenizer.across_spaces") is not True:
        assert record["tokens"] == len(whole) - len(run.tokenizer.encode(prompt))
    assert record["token_bits"] == pytest.approx(whole[-record["tokens"] :], abs=1e-4)


def test_explain(run):
    out = cli("score", run.folder, "--explain", stdin="The cat\x1b[2J\n").out
    assert "<eos>[" in out and "\x1b" not in out
    assert ("-gram]" in out) == (run.result["model"] == "ngram")


def test_samples_repeat_by_seed_and_hold_nothing_unknown_or_broken(run):
    settings = {"prompt": "The 🐕", "tokens": 60, "temperature": 3.0}
    texts = run.samples(4, **settings, seed=1)
    assert texts == run.samples(4, **settings, seed=1) != run.samples(4, **settings, seed=2)
    assert len(set(texts)) == 4 and all(text.startswith("The 🐕") for text in texts)
    assert "<unk>" not in "".join(texts) and "\ufffd" not in "".join(texts)
    assert cli("sample", run.folder, "--seed", 1).out.count("\n") > 3


def test_greedy_settings_agree(run):
    greedy = [
        run.sample("The", 20, **x) for x in ({"temperature": 0}, {"top_k": 1}, {"top_p": 1e-9})
    ]
    assert len(set(greedy)) == 1


def test_complete_gives_whole_words(run):
    words = records(cli("complete", run.folder, "The cat", "--json", "--top", 2))
    assert {record["word"] for record in words} <= {"sees", "likes", "chases", "finds"}
    assert 0.4 < sum(record["probability"] for record in words) <= 1
    assert run.complete("The cat ") == run.complete("The cat")
    assert "café" in [record["word"] for record in run.complete("The", top=8)]


def test_cloze_reads_the_right_hand_side(run):
    assert (
        records(cli("cloze", run.folder, "The cat sees a dog, ___ runs!", "--json"))[0]["word"]
        == "and"
    )
    if run.result["model"] == "ngram":
        for verb, noun in ("sees", "cat"), ("chases", "fox"):
            assert run.cloze(f"The ___ {verb} a dog.", ["cat", "fox"])[0]["word"] == noun


@pytest.mark.parametrize(
    "wrong",
    [
        "The cat sees a dog.",
        "The sees cat a dog.",
        "The cat sees dog.",
        "The cat sees a a dog.",
    ],
)
def test_correct_undoes_one_edit_and_leaves_a_good_line(run, wrong):
    best = records(cli("correct", run.folder, wrong, "--json", "--cost", 3))[0]
    assert best["text"] == "The cat sees a dog." or (
        run.result["model"] != "ngram" and best["text"].split()[::3] == ["The", "a"]
    )


def test_correct_prefers_a_near_spelling(run):
    assert run.correct("The cat sese a dog.")[0]["edit"] == "replace sese with sees"


def test_correct_by_default_leaves_clean_lines_and_proposes_no_unk(run):
    for line in prose(8, seed=3).splitlines():
        versions = run.correct(line, top=1000)
        assert versions[0]["text"] == line and not any("<unk>" in v["text"] for v in versions)


@pytest.mark.parametrize(
    "arguments",
    [
        ["cloze", "no gap"],
        ["sample", "--top-p", "2"],
        ["correct", "a " * 400],
        ["complete", "a", "--top", "0"],
        ["evaluate", "missing"],
        ["score", "missing"],
    ],
)
def test_mistakes(train, arguments):
    done = cli(arguments[0], train().folder, *arguments[1:])
    assert done.status == 1 and done.err.startswith("Error: ") and done.err.count("\n") == 1


def test_draws_follow_the_distribution(train):
    run = train("model.order=2")
    p = run.next_token_probabilities("The cat")
    drawn = Counter(text.split()[-1] for text in run.samples(4000, "The cat", 1, seed=0))
    assert drawn["sees"] / 4000 == pytest.approx(p[run.tokenizer.encode("sees")[0]], abs=0.03)


@pytest.mark.parametrize(
    ("top_k", "top_p", "kept"),
    [(2, 1, [1, 3]), (3, 1, [0, 1, 3]), (None, 0.6, [1, 3]), (None, 0.4, [1])],
)
def test_top_k_and_top_p(top_k, top_p, kept):
    p = np.array([[0.1, 0.5, 0.1, 0.3]])
    assert np.flatnonzero(sampling._shaped(p, p > 0, 1, top_k, top_p)).tolist() == kept


def test_the_utf8_automaton_agrees_with_python():
    edges = [
        0x41,
        0x80,
        0x8F,
        0x90,
        0x9F,
        0xA0,
        0xBF,
        0xC1,
        0xC2,
        0xE0,
        0xE1,
        0xED,
        0xF0,
        0xF4,
        0xF5,
    ]
    tokens = [bytes(row) for row in np.random.default_rng(0).choice(edges, (20_000, 4)).tolist()]
    whole = sampling._utf8_transitions(Strings.of(tokens))[sampling.WHOLE] == sampling.WHOLE
    assert whole.tolist() == [token.decode(errors="ignore").encode() == token for token in tokens]


def test_a_mixture_is_a_run_that_holds_its_parts(train, text_file, tmp_path):
    parts = train("model.order=2"), train("model=lstm", *TINY, "trainer.max_steps=100")
    p = [part.next_token_probabilities("The cat") for part in parts]
    done = cli("mix", *(part.folder for part in parts), "--output-dir", tmp_path / "mixed")
    shutil.rmtree(tmp_path / "runs")
    mixture = lmresearch.load(done.out.split()[0])
    assert mixture.result["valid"]["bits"] < min(part.result["valid"]["bits"] for part in parts) + 2
    assert mixture.next_token_probabilities("The cat") == pytest.approx(
        mixture.result["weights"] @ np.array(p)
    )
    assert mixture.evaluate()["bits_per_byte"] == pytest.approx(
        mixture.result["test"]["bits_per_byte"]
    )
    assert mixture.sample("The", 5) and mixture.complete("The")
    (row,) = json.loads(cli("leaderboard", tmp_path / "mixed", "--format", "json").out)
    assert row["model"] == "mixture" and "fitted" in row["flags"]
    with pytest.raises(UserError, match="different fitted tokenizers"):
        lmresearch.mix([mixture, train("tokenizer=char")], tmp_path)
