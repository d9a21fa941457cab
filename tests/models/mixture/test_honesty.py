"""The gains of caches are honest. `test_contract.py` has the rules that every model keeps."""

import shutil
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from helpers import TINY, cli, encoded, prose, records, rows, vouch_for

import lmresearch
from lmresearch.models.contract import check_contract
from lmresearch.models.mixture import adaptive, gated, hidden
from lmresearch.models.mixture.gate import Gate
from lmresearch.support.files import load_arrays, save_arrays

BRIEF = *TINY, "trainer.max_steps=20"


def cached(tmp_path, *parts, **options):
    return lmresearch.mix(parts, tmp_path / "mixed", cache=True, **options)


def splits(tmp_path, name, **texts):
    (tmp_path / name).mkdir()
    for split, text in texts.items():
        (tmp_path / name / f"{split}.txt").write_text(text)
    return ["data=text", f"data.path={tmp_path / name}", f"output_dir={tmp_path / 'runs'}"]


def random_text(size, seed):
    return "".join(np.random.default_rng(seed).choice([*"abcdefg\n"], size)) + "\n"


@pytest.mark.parametrize(
    "overrides",
    [
        "tokenizer=char smoothing=mle",
        "tokenizer=bpe tokenizer.vocab_size=300 model=lstm",
        "tokenizer=char model=gru data.context=line",
        "tokenizer=word model=transformer",
        "tokenizer=word model=ffnn",
    ],
)
def test_the_contract_holds_across_windows_segments_and_restarts(train, tmp_path, overrides):
    part, settings = train(*BRIEF, *overrides.split()), adaptive.CacheSettings.of
    short = {"window": 7, "segment": 5, "dynamic_lr": 2e-3}
    with mock.patch.object(
        adaptive.CacheSettings, "of", lambda *data: replace(settings(*data), **short)
    ):
        run = cached(tmp_path, part, dynamic="model=" in overrides)
    tokens = encoded(run.tokenizer, "The cat sees a fox.\n\nqq The cat sees a fox.\n" * 4)[:50]
    with mock.patch.object(gated, "MAX_TEXT_TOKENS", 17), mock.patch.object(hidden, "QUERIES", 4):
        distances = dict(check_contract(run.model, tokens))
        at_once = [run.model.step(tokens[None, :t])[0][0, tokens[t]] for t in range(0, 40, 3)]
        assert np.log2(at_once) == pytest.approx(
            run.model.log2_probabilities(tokens)[:40:3], abs=1e-3
        )
    assert max(distances.values()) < 1e-3, distances
    assert np.isfinite(run.stored_bits["test.token_bits"]).all()


def test_scoring_every_possible_target_gives_a_distribution(train, tmp_path):
    """A cache that looked at the target would sum to more than 1 here."""
    parts = train("tokenizer=char"), train("tokenizer=char", "model=lstm", *BRIEF)
    model = (run := cached(tmp_path, *parts, dynamic=True)).model
    text = encoded(run.tokenizer, prose(6, seed=1) + "The cat sees a ")
    each = [model.log2_probabilities(np.append(text, w))[-1] for w in range(model.vocab_size)]
    assert np.exp2(each).sum() == pytest.approx(1, abs=1e-4)


def test_random_text_gains_nothing_and_repeated_text_gains_much(tmp_path):
    texts = {"train": random_text(20_000, 0), "valid": random_text(5000, 1)}
    job = splits(tmp_path, "random", **texts, test=random_text(5000, 2))
    run = cached(tmp_path, lmresearch.train([*job, "tokenizer=char"]))
    assert all(2.995 < run.result[split]["bits_per_byte"] < 3.05 for split in ("valid", "test"))

    def stutter(seed):
        return "".join(random_text(100, 1000 * seed + i) * 2 for i in range(50))

    job = splits(tmp_path, "twice", train=stutter(1), valid=stutter(2), test=stutter(3))
    part = lmresearch.train([*job, "tokenizer=char"])
    assert (
        cached(tmp_path, part).result["test"]["bits_per_byte"]
        < 2
        < 3
        < part.result["test"]["bits_per_byte"]
    )


def test_nothing_carries_over_from_validation_or_from_an_earlier_call(tmp_path):
    held_out = random_text(2000, 1)
    job = splits(tmp_path, "same", train=random_text(9000, 0), valid=held_out, test=held_out)
    run = cached(
        tmp_path, lmresearch.train([*job, "tokenizer=char", "model=lstm", *BRIEF]), dynamic=True
    )
    assert run.result["test"]["bits_per_byte"] > 2.9
    assert run.evaluate() == run.evaluate() == pytest.approx(run.result["test"])
    line = held_out.replace("\n", "")[:300]
    first, second = (record["token_bits"] for record in run.score([line, line]))
    assert first == pytest.approx(second, abs=1e-4)


def test_validation_bits_come_from_gates_that_did_not_see_them(train, tmp_path):
    """Each gate is marked with the rows that it was trained on, by their place in memory."""
    part, learnt, scored = train("tokenizer=char"), [], []
    trained, log2_probabilities = Gate.trained, Gate.log2_probabilities

    def training(gate, rows, settings):
        learnt.append((result := trained(gate, rows, settings), rows.features))
        return result

    def scoring(gate, *each):
        (seen,) = (features for own, features in learnt if own is gate)
        bits = log2_probabilities(gate, *each)
        scored.append((np.shares_memory(seen, each[0].features), bits))
        return bits

    with mock.patch.multiple(Gate, trained=training, log2_probabilities=scoring):
        run = cached(tmp_path, part)
    has_seen, bits = zip(*scored[:2], strict=True)
    assert not any(has_seen)
    assert run.stored_bits["valid.token_bits"] == pytest.approx(-np.concatenate(bits))


def test_a_run_with_caches_is_an_ordinary_run_and_says_what_it_holds(text_file, tmp_path):
    corpus = shutil.copy(text_file, tmp_path / "text.txt")
    part = lmresearch.train(["data=text", f"data.path={corpus}", f"output_dir={tmp_path}"])
    assert "or one with --cache" in cli("mix", part.folder).err
    assert "must be a network" in cli("mix", part.folder, "--dynamic").err
    done = cli("mix", part.folder, "--cache", "--output-dir", tmp_path)
    run = lmresearch.load(done.out.split()[0])
    tokens = load_arrays(run.folder / adaptive.CACHES)["train"]
    assert f"stores {len(tokens):,} training tokens" in done.err
    assert tokens.tolist() == run.tokenizer.encode(str(run.corpus_text("train").data, "utf-8"))
    assert sum(run.result["gate_weights"].values()) == pytest.approx(1, abs=1e-4)
    lmresearch.mix([run, part], tmp_path)
    flagged = [row["model"] for row in rows(tmp_path) if "adaptive" in row["flags"]]
    assert flagged == ["mixture"] * 2

    assert "has caches already" in cli("mix", run.folder, "--cache").err

    corpus.unlink()
    shutil.rmtree(part.folder)
    assert run.sample("The", 9, seed=0) == run.sample("The", 9, seed=0)
    assert run.complete("The cat")[0]["word"] in ("sees", "likes")
    assert records(cli("score", run.folder, "--json", stdin="The cat\n"))[0]["bits"] > 0
    assert run.cloze("The cat ___ a dog.")[0]["word"] in ("sees", "likes")
    code = f"import lmresearch, sys; lmresearch.load({str(run.folder)!r}).sample('The', 3)"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)


def test_stored_tokens_outside_the_vocabulary_are_refused(train, tmp_path):
    file = cached(tmp_path, train()).folder / adaptive.CACHES
    save_arrays(file, load_arrays(file) | {"train": np.array([1, 2**30, 1])})
    vouch_for(file.parent)
    assert "does not fit the vocabulary" in cli("score", file.parent, stdin="a\n").err


@pytest.mark.parametrize("text", ["a\nb\nc\n", "a a a a a a a a a a a a a a a a a a a a\n"])
@pytest.mark.parametrize("tokenizer", ["char", "word"])
def test_a_tiny_text_takes_caches(tmp_path, text, tokenizer):
    job = splits(tmp_path, "tiny", train=text, valid="\n" + text[:1], test="z")
    assert (
        cached(tmp_path, lmresearch.train([*job, f"tokenizer={tokenizer}"])).result["test"]["bits"]
        > 0
    )


def test_the_penn_treebank_5_gram_passes_the_published_cache(corpus, tmp_path):
    corpus("ptb")
    part = lmresearch.train(["data=ptb", f"output_dir={tmp_path}"])
    run = cached(tmp_path, part)
    assert run.result["test"]["perplexity"] < 120
    lines = str(part.corpus_text("test").data, "utf-8").splitlines()[:500]
    with_caches, without = (sum(line["bits"] for line in r.score(lines)) for r in (run, part))
    assert with_caches < without
