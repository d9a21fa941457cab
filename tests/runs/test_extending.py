import re
import shlex
import sys
from pathlib import Path

import pytest
from helpers import TINY, cli, spawn

import lmresearch

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
CELL, SMOOTHER = re.findall(r"```python\n(.*?)```", PAGE, re.S)


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """`mine(group, name, class name, source)` writes a module and its config."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def write(group, name, kind, source):
        (tmp_path / "mine" / group).mkdir(parents=True)
        (tmp_path / f"mine/{name}.py").write_text(source)
        (tmp_path / f"mine/{group}/{name}.yaml").write_text(f"_target_: {name}.{kind}\n")
        return "--config-dir", "mine", f"{group}={name}"

    return write


def test_the_docs_page_works_as_written(mine):
    mine("model", "minimal", "MinimalGate", CELL)
    Path("mine/model/minimal.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1])
    for command in re.search(r"```sh\n(.*?)```", PAGE, re.S)[1].splitlines():
        assert (done := cli(*shlex.split(command)[1:])).status == 0, done.err
    assert "pydocs-word-minimal" in done.out
    (folder,) = Path("outputs").glob("*minimal*")
    assert "--trust minimal" in cli("sample", folder).err
    assert cli("sample", folder, "--trust", "minimal").status == 0


def test_a_smoother_of_ones_own_and_a_broken_one(mine, job):
    imports = "from dataclasses import dataclass\nfrom lmresearch.models.ngram import *\n"
    assert (
        cli("check", *job, *mine("smoothing", "dirichlet", "Dirichlet", imports + SMOOTHER)).status
        == 0
    )
    Path("mine/generous.py").write_text(imports + SMOOTHER.replace("reserved=", "reserved=2 * "))
    done = cli("check", *job, "--config-dir", "mine", "smoothing._target_=generous.Dirichlet")
    assert done.status == 1 and "FAILED  probabilities sum to 1" in done.out


def test_a_tokenizer_of_ones_own(mine, job):
    source = """
from lmresearch.support.strings import Strings
from lmresearch.tokenizers import Encoding, Tokenizer
class Bytes(Tokenizer):
    eos = 10
    def fit(self, text):
        self.tokens = Strings.of(bytes([i]) for i in range(256))
    def analyse(self, block):
        return Encoding(block.data.astype("int32"), {})
"""
    done = cli("train", *job, *mine("tokenizer", "raw", "Bytes", source))
    test = lmresearch.load(done.out.split()[0], trust=["raw"]).evaluate()
    assert test["tokens"] == test["bytes"]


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
