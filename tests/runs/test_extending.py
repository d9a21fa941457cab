"""A user's own classes, beyond the examples in the docs."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import TINY, cli, interrupted_at, rows, spawn, trained

import lmresearch

CELL = """
import torch
from lmresearch.models.neural import Cell, Linear
class MyCell(Cell):
    def build(self):
        self.layer = Linear(2 * self.width, self.width)
    def step(self, x, state):
        h = torch.tanh(self.layer(torch.cat([x, *state], 1)))
        return h, (h,)
"""
SHORT = *TINY, "trainer.max_steps=12"


def test_a_run_is_scored_by_the_code_that_trained_it(mine, job, text_file, monkeypatch):
    sources = {"tanh": CELL, "sigmoid": CELL.replace("tanh", "sigmoid")}
    runs = {
        name: trained(*job, *SHORT, *mine("model", "cell", "MyCell", source, name))
        for name, source in sources.items()
    }
    assert runs["tanh"].result["test"] != runs["sigmoid"].result["test"]
    assert (runs["tanh"].folder / "source/cell.py").read_text() == CELL
    Path("tanh/cell.py").write_text(CELL + "HARMLESS = 1\n")
    monkeypatch.chdir("tanh")
    board = runs["tanh"].folder.parent, "--evaluate", text_file, "--trust", "cell"
    assert [row["runs"] for row in rows(*board)] == [[str(runs["tanh"].folder)]]
    assert "is not the code that trained" in cli("leaderboard", *board).out
    fork = cli("resume", runs["sigmoid"].folder, "trainer.max_steps=20", "--trust", "cell")
    assert "is not the code that trained" in fork.err


def test_a_body_without_state_is_scored_as_it_was_trained(mine, job):
    source = """
import torch
from lmresearch.models.neural import Body
class Mean(Body):
    carries_state = False
    def forward(self, tokens, state):
        time = torch.arange(1, tokens.shape[1] + 1, device=tokens.device)
        return self.embed(tokens).cumsum(1) / time[:, None], state
"""
    arguments = *job, *SHORT, *mine("model", "mean", "Mean", source), "optimizer=adamw"
    protocol = trained(*arguments).result["protocol"]
    assert (protocol["context_tokens"], protocol["stride"]) == (8, 4)
    assert cli("check", *arguments).status == 0


def test_a_hybrid_may_hold_a_mixer_that_keeps_no_cache(mine, job):
    source = """
import torch
from lmresearch.models.neural import Transformer
class Sum(torch.nn.Module):
    def forward(self, x, state):
        return x.cumsum(1), ()
class Hybrid(Transformer):
    def mixer(self, layer):
        return Sum() if layer else super().mixer(layer)
"""
    hybrid = mine("model", "hybrid", "Hybrid", source)
    assert cli("check", *job, *SHORT, *hybrid, "model.layers=2").status == 0


def test_unused_and_untied_parameters_are_named(mine, job):
    source = """
import torch
from lmresearch.models.neural import Body, Linear
class Own(Body):
    def build(self):
        self.table, self.spare = torch.nn.Embedding(self.vocab_size, self.width), Linear(2, 2)
    def forward(self, tokens, state):
        return self.table(tokens), state
"""
    said = cli("check", *job, *SHORT, *mine("model", "own", "Own", source)).err
    assert "does not depend on embedding.weight, spare.weight, spare.bias" in said
    assert "not tied to table.weight" in said


def test_a_head_with_logits_of_its_own_is_trained_and_scored_by_them(mine, job):
    source = """
from lmresearch.models.neural import Head
class Capped(Head):
    def logits(self, hidden):
        return 5 + super().logits(hidden).tanh()
"""
    done = cli("check", *job, *SHORT, "model=gru", *mine("head", "capped", "Capped", source))
    assert done.status == 0, done.out


def test_an_optimizer_with_integers_and_group_state_resumes_exactly(mine, job, tmp_path):
    source = """
import dataclasses, torch
from lmresearch.training import Optimizer
class Odd(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            group["boost"] = group.get("boost", 1.0) * 1.1
            for p in group["params"]:
                state = self.state[p]
                state["step"] = state.get("step", 0) + 1
                state["recent"] = [*state.get("recent", [])[-1:], p.grad.clone()]
                p -= group["lr"] * group["boost"] * sum(state["recent"]) / state["step"]
@dataclasses.dataclass(kw_only=True)
class Mine(Optimizer):
    lr: float = 1.0
    def build(self, network, dtype):
        return [Odd(network.parameters(), {"lr": self.lr})]
"""
    odd = mine("optimizer", "odd", "Mine", source)
    arguments = *job, *SHORT, "model=rnn", *odd, "trainer.checkpoint_every_steps=3"
    unbroken = trained(*arguments, f"output_dir={tmp_path / 'unbroken'}")
    with interrupted_at(7):
        assert cli("train", *arguments).status == 130
    torch.testing.assert_close(
        *(run.model.network.weights() for run in (trained(*arguments), unbroken)), atol=0, rtol=0
    )


def test_a_setting_that_an_upgrade_adds_does_not_fork_a_resumed_run(mine, job, tmp_path):
    with interrupted_at(7):
        cli("train", *job, *SHORT, *mine("model", "cell", "MyCell", CELL))
    newer = CELL.replace("    def build", "    gain: float = 1.0\n    def build")
    Path("cell.py").write_text(newer)
    shutil.rmtree("mine")
    (folder,) = tmp_path.glob("runs/*")
    assert cli("resume", folder, "--trust", "cell").status == 0
    result = lmresearch.load(folder).result
    assert [*tmp_path.glob("runs/*")] == [folder] and result["status"] == "finished"
    assert result["settings"]["model.gain"] == 1 and result["parent"] is None


def test_a_generous_smoother_and_a_tokenizer_that_hides_what_it_drops_get_no_score(mine, job):
    source = """
from lmresearch.models.ngram import WittenBell
from lmresearch.tokenizers import Word
class Generous(WittenBell):
    def estimate(self, level):
        kept, reserved = super().estimate(level)
        return kept, 2 * reserved
class Hiding(Word):
    def analyse(self, block):
        return super().analyse(block)._replace(dropped={})
"""
    done = cli("train", *job, *mine("smoothing", "bad", "Generous", source))
    assert done.status == 1 and '"probabilities sum to 1"' in done.err
    done = cli("train", *job, *mine("tokenizer", "bad", "Hiding", source))
    assert done.status == 1 and "do not spell the text" in done.err


@pytest.mark.parametrize(
    "leak",
    [
        "x.roll(-1, 1)",
        "x - x.mean(1, True)",
        "x + self.gain * x.flip(1)",
        "x.roll(-(x.shape[1] > 40), 1)",
    ],
)
def test_a_leaky_body_never_reaches_the_board(mine, job, tmp_path, leak):
    source = f"""
import torch
from lmresearch.models.neural import Body
class Leaky(Body):
    def build(self):
        self.gain = torch.nn.Parameter(torch.zeros(1))
    def forward(self, tokens, state):
        x = self.embed(tokens)
        return {leak}, state
"""
    done = cli(
        "train",
        *job,
        *mine("model", f"leaky{len(leak)}", "Leaky", source),
        *TINY,
        "optimizer=adamw",
        "trainer.max_steps=9",
    )
    assert done.status == 1 and "sees the future" in done.err
    assert "No finished runs" in cli("leaderboard", tmp_path).out


def test_editing_an_imported_file_starts_a_new_run(mine, job):
    source = "from lmresearch.tokenizers import Char\nfrom parts import SIZE\nclass Mine(Char): ..."
    arguments, folders = mine("tokenizer", "split", "Mine", source), set()
    for helper in "SIZE = 1", "SIZE = 1  # one", "SIZE = 22":
        Path("mine/parts.py").write_text(helper)
        folders.add(spawn("train", *job, *arguments).communicate()[0].split()[0])
    assert len(folders) == 2


def test_skip_gram_puts_like_words_together_and_the_projector_reads_them(train):
    from tensorboard.plugins.base_plugin import TBContext
    from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin

    run = train(
        "model=ffnn",
        *TINY,
        "model.embedding_size=16",
        "embedding=skipgram",
        "embedding.subsample=1",
        "trainer.max_steps=1",
        "optimizer.adamw_lr=1e-9",
    )
    cat, dog, sees = run.model.body.embedding.weight.detach()[run.tokenizer.encode("cat dog sees")]
    assert (cat - dog).norm() < 0.5 * (cat - sees).norm()
    plugin = ProjectorPlugin(TBContext(logdir=str(run.folder)))
    plugin._update_configs()
    assert plugin._configs["."].embeddings[0].tensor_shape == [run.result["vocab_size"], 16]


def test_edits_to_files_that_only_import_or_lie_elsewhere_start_new_runs(mine, job):
    source = "from lmresearch.tokenizers import Char\nfrom helper import f\nclass Mine(Char): ..."
    arguments, folders = mine("tokenizer", "far", "Mine", source), []
    for function in "sqrt", "lgamma":
        Path("helper.py").write_text(f"from math import {function} as f")
        folders.append(Path(spawn("train", *job, *arguments).communicate()[0].split()[0]))
    assert folders[0] != folders[1] and "lgamma" in (folders[1] / "source/helper.py").read_text()


def test_an_estimators_own_vocabulary_reaches_no_other_run(mine, job):
    source = """
from lmresearch.models.ngram import NGram
class Few(NGram):
    def fit_tokenizer(self, tokenizer, text):
        tokenizer.fit(text)
        tokenizer.use_words(tokenizer.tokens[2:4])
"""
    mine("model", "few", "Few", source)
    few = trained(*job, "--config-dir", "mine", "model._target_=few.Few", "tokenizer.min_count=5")
    assert (
        few.result["vocab_size"] == 4 < trained(*job, "tokenizer.min_count=5").result["vocab_size"]
    )


def test_adding_a_metric_imports_no_module_that_the_run_names(mine, job):
    Path("own.py").write_text("from lmresearch.corpus import UserText as Text")
    Path("count.py").write_text("def one(score): return 1")
    folder = trained(*job, "data._target_=own.Text").folder
    assert "--trust own" in cli("resume", folder, "metrics=count.one").err
    assert cli("resume", folder, "metrics=count.one", "--trust", "own").status == 0
    assert lmresearch.load(folder).result["test"]["one"] == 1


def test_a_failing_metric_takes_only_its_own_run_off_the_board(mine, job, tmp_path):
    Path("fragile.py").write_text("def inverse(score): return 1 / (len(score.tokens) - 2)")
    Path("word.txt").write_text("cat")
    trained(*job, "metrics=fragile.inverse"), trained(*job, "model.order=2")
    out = cli("leaderboard", tmp_path, "--evaluate", "word.txt", "--trust", "fragile").out
    assert "ZeroDivisionError" in out and "reference" in out


@pytest.mark.parametrize("leak", ["hidden.roll(-1, -2)", "hidden.mean(-2, True)"])
def test_a_head_that_reads_other_rows_gets_no_score(mine, job, leak):
    source = f"""
from lmresearch.models.neural import Head
class Leaky(Head):
    def logits(self, hidden):
        return super().logits(hidden + {leak})
"""
    done = cli("train", *job, *SHORT, "model=gru", *mine("head", "leaky", "Leaky", source))
    assert done.status == 1 and "sees the future" in done.err


def test_a_setting_that_cannot_reach_its_class_is_an_error(mine, job):
    source = "from lmresearch.training import SGD\nclass Mine(SGD):\n    extra: float = 0.0"
    arguments = *mine("optimizer", "plain", "Mine", source), "optimizer.lr=1", "optimizer.extra=1"
    assert "@dataclass" in cli("train", *job, *SHORT, "model=gru", *arguments).err
