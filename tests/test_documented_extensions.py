"""Each section of docs/extending.md, run as it is written."""

import glob
import math
import re
import shlex
from pathlib import Path

import pytest
import torch
from helpers import cli, curves, interrupted_at, records, rows, trained

import lmresearch
from lmresearch.corpus import named

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text("utf-8")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The default corpus, cut short to save time.
    monkeypatch.setattr(named, "topics", dict([*named.topics.items()][:14]))


def follow(title):
    """Save the section's files and run its commands. Returns the last one's words and output."""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", SECTIONS[title], re.S):
        if language != "sh":
            path = Path(block.partition("\n")[0].removeprefix("# "))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block)
            continue
        for command in block.splitlines():
            words = [*(glob.glob(w) if "*" in w else [w]) for w in shlex.split(command)[1:]]
            done = cli(*words)
            assert done.status == 0, done.err
    return words, done.out


def test_a_recurrent_cell(monkeypatch):
    assert "pydocs-word-minimal" in follow("A recurrent cell")[1]
    (folder,) = Path.cwd().glob("outputs/*minimal*")
    monkeypatch.chdir("mine")
    assert "--trust minimal" in cli("sample", folder).err
    assert cli("sample", folder, "--trust", "minimal").status == 0


def test_an_attention_with_a_penalty():
    words, out = follow("An attention with a penalty")
    calm = curves(Path(out.split()[0]))
    assert [step for step, _ in calm["model/largest_key"]][-1] == 20
    Path("mine/free.py").write_text(Path("mine/calm.py").read_text().replace("0.01 *", "1e-9 *"))
    free = curves(trained(*words[1:], "model._target_=free.CalmTransformer").folder)
    assert calm["model/query_penalty"][-1][1] / 0.01 < free["model/query_penalty"][-1][1] / 1e-9


def test_a_head_with_label_smoothing():
    words, out = follow("A head with label smoothing")
    run = lmresearch.load(out.split()[0], trust=["smooth"])
    ids = torch.tensor([[run.tokenizer.eos, *run.tokenizer.encode("the name of the class\n")]])
    logits, _ = run.model.network.cpu()(ids[:, :-1])
    nats = torch.nn.functional.cross_entropy(logits[0], ids[0, 1:], reduction="sum").item()
    assert run.score("the name of the class")[0]["bits"] == pytest.approx(nats / math.log(2))
    # Both start from the same weights, so the true cost of the first batch is the same.
    first = [trained(*words[1:], "trainer.max_steps=1", f"head={h}") for h in ("smooth", "exact")]
    smooth, exact = (curves(run.folder)["train/bits_per_token"][0][1] for run in first)
    assert smooth == pytest.approx(exact, rel=2e-3)
    assert first[0].result["test"] != first[1].result["test"]


def test_a_new_kind_of_model(monkeypatch):
    follow("A new kind of model")
    board = rows(Path.cwd() / "outputs")
    assert {row["model"] for row in board} == {"mixture", "ngram", "classes"}
    monkeypatch.chdir("mine")
    for row in board:
        (scored,) = records(cli("evaluate", *row["runs"], "--json", "--trust", "classes"))
        assert scored["bits_per_byte"] == pytest.approx(row["test"]["bits_per_byte"])


@pytest.mark.parametrize("already_trained", [False, True])
def test_a_metric(already_trained):
    if already_trained:
        trained()
    assert "surprising_share" in follow("A metric")[1]
    (row,) = rows("outputs")
    run = lmresearch.load(row["runs"][0])
    share = (run.stored_bits["test.token_bits"] > 10).mean()
    assert row["test"]["surprising_share"] == pytest.approx(share) and 0 < share < 1
    assert curves(run.folder)["test/surprising_share"] == [(0, pytest.approx(share))]
    assert "test.surprising_share" in cli("leaderboard", "--format", "csv").out
    assert "surprising_share" not in run.evaluate()  # its module is not trusted


def test_an_optimizer_from_another_library():
    words, out = follow("An optimizer from another library")
    again = *words[1:], "output_dir=again", "trainer.checkpoint_every_steps=5"
    with interrupted_at(12):
        assert cli("train", *again).status == 130
    assert trained(*again).result["test"] == lmresearch.load(out.split()[0]).result["test"]


def test_a_run_as_a_pytorch_module():
    exec(
        re.search(r"```python\n(.*?)```", SECTIONS["A run as a PyTorch module"], re.S)[1],
        seen := {},
    )
    assert all(parameter.grad.any() for parameter in seen["network"].parameters())
    bits = seen["run"].score("the name of the class")[0]["token_bits"][:-1]
    assert seen["loss"].item() / math.log(2) == pytest.approx(sum(bits) / len(bits), rel=1e-4)


def test_a_smoother():
    assert "FAILED" not in follow("A smoother")[1]


def test_a_tokenizer():
    run = lmresearch.load(follow("A tokenizer")[1].split()[0], trust=["raw"])
    assert run.result["test"]["tokens"] == run.result["test"]["bytes"]
