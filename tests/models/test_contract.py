"""What every model config promises. A new YAML file is tested by being there."""

import numpy as np
import pytest
from helpers import TINY, encoded, options, prose
from tiny_models import save_model

import lmresearch
from lmresearch.models.neural import Body, Windows

VARIANTS = [[f"model={name}"] for name in options("model")] + [
    ["model=ngram", "model.across_lines=true"],
    ["model=lstm", "model.layers=2", "model.unbroken=true", "model.embedding_size=8"],
    ["model=gru", "data.context=line", "model.tied=false"],
    ["model=ffnn", "model.order=2"],
    ["model=mamba2", "data.context=line"],
    ["model=transformer", "data.context=line", "model.context=4"],
    *(["model=transformer", "model.context=4", f"model.stride={s}"] for s in (1, 3, 4)),
]


@pytest.fixture(scope="module", params=VARIANTS, ids=" ".join)
def run(request, text_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    job = ["data=text", f"data.path={text_file}", f"output_dir={folder}"]
    if request.param == ["model=arpa"]:
        lmresearch.train(job).export("arpa", folder / "model.arpa")
        job += [f"model.path={folder / 'model.arpa'}", "tokenizer.split=punctuation"]
    if request.param == ["model=mixture"]:
        job += [f"model.parts=['model=ngram','model=lstm trainer.max_steps=40 {' '.join(TINY)}']"]
    if request.param == ["model=auto"]:
        job += ["trainer.max_seconds=1"]
    if request.param in (["model=pretrained"], ["model=finetuned"]):
        save_model(folder / "tiny", max_position_embeddings=12, initializer_range=0.02)
        source = ["model=pretrained", f"model.name={folder / 'tiny'}"]
        parent = lmresearch.train([*job, *source])
        job += source if request.param[0] in source else [f"init_from={parent.folder}"]
    with pytest.MonkeyPatch.context() as patch:  # short windows, so that the text crosses some
        patch.setattr(Body, "windows", property(lambda body: Windows(targets=10, warm_up=3)))
        yield lmresearch.train([*job, *TINY, "trainer.max_steps=40", *request.param])


@pytest.fixture
def tokens(run):
    return encoded(run.tokenizer, prose(5, seed=1) + "\n\nfox qqq\n")


def test_beats_a_uniform_guess(run):
    if run.result["model"] == "pretrained":
        pytest.skip("its weights are random")
    assert run.result["test"]["perplexity"] < run.result["vocab_size"]


def test_the_loaded_model_gives_the_stored_score(run):
    assert run.evaluate()["bits_per_byte"] == pytest.approx(run.result["test"]["bits_per_byte"])


def test_stepping_sums_to_one_and_agrees_with_scoring(run, tokens):
    rows = np.stack([tokens, tokens[::-1]])
    expected = np.stack([run.model.log2_probabilities(row) for row in rows])
    p, state = run.model.step(rows[:, :0])
    for t in range(len(tokens)):
        assert p.sum(1) == pytest.approx(1, abs=1e-5)
        assert np.log2(p[[0, 1], rows[:, t]]) == pytest.approx(expected[:, t], abs=1e-4)
        assert run.model.step(rows[:, :t])[0] == pytest.approx(p, abs=1e-5)
        p, state = run.model.step(rows[:, t : t + 1], state)


def test_a_beam_gives_what_stepping_through_each_text_does(run, tokens):
    ids = tokens.tolist()
    texts, states = [[], ids[:3], ids[1:4], ids[:12]], [None] * 4
    for token in ids[5], run.model.eos, ids[0]:
        p, states = run.model.step_beam(texts, states)
        alone = [run.model.step(np.array([text], np.int64))[0][0] for text in texts]
        assert p == pytest.approx(np.stack(alone), abs=1e-5)
        texts = [[*text, token] for text in texts]


def test_no_position_sees_the_future(run, tokens):
    before = run.model.log2_probabilities(tokens)
    for t in range(1, len(tokens), 3):
        changed = np.append(tokens[:t], (tokens[t:] + 1) % run.model.vocab_size)
        assert run.model.log2_probabilities(changed)[:t] == pytest.approx(before[:t], abs=1e-5)


@pytest.mark.parametrize("size", [1, 10, 64])
def test_the_batch_size_changes_nothing(run, tokens, size, monkeypatch):
    expected = run.model.log2_probabilities(tokens)
    monkeypatch.setattr(run.model, "batch_tokens", size, raising=False)
    assert run.model.log2_probabilities(tokens) == pytest.approx(expected, abs=1e-4)


def test_lines_score_the_same_alone_and_together(run, tokens):
    lines = np.split(tokens, np.flatnonzero(tokens[:-1] == run.model.eos) + 1)
    alone = np.concatenate([run.model.log2_probabilities(line) for line in lines])
    assert run.model.log2_probabilities(tokens, by_line=True) == pytest.approx(alone, abs=1e-4)
