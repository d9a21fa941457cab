"""Whole runs with the sampled head: their curves, their gradients and their validation."""

import numpy as np
import pytest
from helpers import TINY, curves, options, trained
from safetensors.torch import load_file

import lmresearch
from lmresearch.models.neural import NeuralModel

SAMPLED = "model=lstm", *TINY, "head.samples=3", "trainer.precision=fp32"


@pytest.fixture(scope="module")
def many_words(tmp_path_factory):
    """Overrides for a text of 3,000 words, with 40,000 tokens to validate on."""
    folder, random = tmp_path_factory.mktemp("words"), np.random.default_rng(0)
    for name, lines in ("train", 3000), ("valid", 4000), ("test", 10):
        words = random.integers(3000, size=(lines, 9))
        (folder / f"{name}.txt").write_text("".join(" ".join(map(str, w)) + "\n" for w in words))
    return "data=text", f"data.path={folder}"


@pytest.mark.parametrize("context", ["stream", "line"])
def test_the_training_curve_is_the_exact_loss(train, context):
    still = "optimizer=sgd", "optimizer.lr=1e-30", "model.dropout=0", "model.init_range=1"
    job = *SAMPLED, *still, f"data.context={context}", "trainer.micro_batches=2"
    job = *job, "trainer.max_steps=6", "trainer.log_every_steps=1"
    sampled, exact = (
        dict(curves(train(*job, f"head={head}").folder)["train/bits_per_token"])
        for head in ("sampled", "exact")
    )
    assert len(exact) == 6 and sampled == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize("budget", ["trainer.max_steps=25", "trainer.max_seconds=0.01"])
def test_the_curve_is_right_when_only_some_targets_are_scored(train, many_words, budget):
    uniform = "trainer.unigram_bias=false", "model.init_range=1e-9", "optimizer.lr=1e-30"
    job = *many_words, *SAMPLED, "optimizer=sgd", *uniform, "trainer.batch_size=32"
    run = train(*job, budget, "trainer.micro_batches=3")
    points = [bits for _, bits in curves(run.folder)["train/bits_per_token"]]
    assert points == pytest.approx([np.log2(run.result["vocab_size"])] * len(points))


def test_a_fork_with_other_samples_validates_on_its_parents_tokens(train, many_words):
    parent = train(*many_words, *SAMPLED, "trainer.max_steps=2")
    fork = lmresearch.resume(parent.folder, ["head.samples=2000", "trainer.max_steps=4"])
    bounds = [run.result["settings"]["trainer.validation_tokens"] for run in (parent, fork)]
    assert bounds[0] == bounds[1] < 10_000
    with pytest.raises(lmresearch.UserError, match="another head"):
        lmresearch.resume(parent.folder, ["head=exact"])


def test_logging_does_not_change_the_model(train, tmp_path):
    job = *SAMPLED, "trainer.max_steps=9", "trainer.validate_every_steps=4"
    a, b = (
        train(*job, f"trainer.log_every_steps={n}", f"output_dir={tmp_path / str(n)}")
        for n in (1, 100)
    )
    assert a.result["test"] == b.result["test"]
    assert [step for step, _ in curves(b.folder)["train/bits_per_token"]] == [4, 8, 9]


@pytest.mark.parametrize("name", options("optimizer"))
def test_a_step_leaves_most_rows_alone(train, many_words, name):
    job = *many_words, *SAMPLED, f"optimizer={name}", "trainer.schedule=constant"
    job = *job, "optimizer.weight_decay=0.1", "trainer.validation_tokens=50"
    before, after = (
        load_file(train(*job, f"trainer.max_steps={n}").folder / "checkpoint.safetensors")
        for n in (2, 3)
    )
    moved = (before[key := "weights/body.embedding.weight"] != after[key]).any(1)
    assert 10 < moved.sum() <= 4 * 9 + 3  # the batch's tokens and the samples


def test_a_users_optimizer_gets_dense_gradients(mine, job):
    source = """
import torch
from lmresearch.training import AdamW
class Mine(AdamW):
    def build(self, network, dtype):
        return torch.optim.RMSprop(network.parameters(), self.lr)  # refuses sparse gradients
"""
    optimizer = *mine("optimizer", "dense", "Mine", source), "+optimizer.lr=0.01"
    run = trained(*job, *SAMPLED, *optimizer, "+optimizer.sparse=true", "trainer.max_steps=60")
    assert run.result["test"]["perplexity"] < 8


def test_a_body_may_read_its_whole_table_and_have_others(mine, job):
    source = """
from torch import nn
from lmresearch.models.neural import Body
class Mine(Body):
    def build(self):
        self.other = nn.Embedding(self.vocab_size, self.width, scale_grad_by_freq=True)
        self.places = nn.Embedding(3, self.width)
    def forward(self, tokens, state):
        x = self.embed(tokens) + self.embedding.weight.mean(0) + self.places.weight[0]
        return x + self.other(tokens), state
"""
    body = mine("model", "tables", "Mine", source)
    run = trained(*job, *SAMPLED[1:], *body, "trainer.max_steps=60")
    assert run.result["test"]["perplexity"] < 8


def test_validation_is_bounded_and_the_final_score_is_not(train, many_words, monkeypatch):
    lengths, score = [], NeuralModel.log2_probabilities

    def counting(model, tokens, *rest):
        lengths.append(len(tokens))
        return score(model, tokens, *rest)

    monkeypatch.setattr(NeuralModel, "log2_probabilities", counting)
    run = train(*many_words, *SAMPLED, "trainer.max_steps=6", "trainer.validate_every_steps=3")
    bound = run.result["settings"]["trainer.validation_tokens"]
    assert 4096 <= bound < 10_000
    assert lengths[:3] == [bound, bound, 40_000] and run.result["valid"]["tokens"] == 40_000
