"""The commands of docs/study.md, on a small text and with small budgets."""

import re
import shlex
from glob import glob
from pathlib import Path

from helpers import TINY, cli

STUDY = Path(__file__).parents[1] / "docs/study.md"


def shrunken(command, text_file):
    """With two values of each swept setting, a tiny network, and globs as a shell expands them."""
    command = command.replace("monday", "king")
    words = shlex.split(command.replace("data=ptb", f"data=text data.path={text_file}"))[1:]
    if words[0] == "train":
        words = [re.sub(r"=.+,([^,]+,[^,]+)$", r"=\1", word) for word in words]
        words = [word.replace("seed=1,2", "seed=0,1") for word in words]
        if "model=ngram" not in words:
            words = [w.replace("rnn,", "") for w in words if not w.startswith("model.width")]
            words += [*TINY, "trainer.max_steps=4"]
    return [*(sorted(glob(word)) if "*" in word else [word]) for word in words]


def test_the_study_runs_from_a_sweep_to_a_table_a_figure_and_an_explanation(
    text_file, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```sh\n(.*?)```", STUDY.read_text(), re.DOTALL)
    commands = [line for line in "".join(blocks).replace("\\\n", "").splitlines() if line]
    assert 8 <= len(commands) <= 12 and all(c.startswith("lmresearch ") for c in commands)

    printed = {}
    for command in commands:
        done = cli(*(words := shrunken(command, text_file)))
        assert done.status == 0, (command, done.err)
        printed[words[0]] = printed.get(words[0], "") + done.out
    table = Path("table.tex").read_text()
    assert r"\toprule" in table and "lstm lr=" in table and "ngram " in table
    assert all(Path(name).read_bytes().startswith(b"%PDF") for name in ("rates.pdf", "curves.pdf"))
    assert "Seen in training" in printed["compare"] and "back-off" in printed["inspect"]
