import contextlib
import io
import json
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

import lmresearch
from lmresearch.cli import main
from lmresearch.config.resolve import CONFIGS
from lmresearch.corpus import Text
from lmresearch.evaluation import HeldOut, Residual
from lmresearch.pipeline.worker import Worker
from lmresearch.runs.folder import checksums, read_result
from lmresearch.support.files import write_json

CASES = Path(__file__).parent / "cases"
TINY = "model.width=16", "trainer.batch_size=4", "trainer.sequence_length=8", "trainer.device=cpu"
HOSTILE = "</script><script>document.title='owned'</script><img src=x>|\x1b[2J"
AWKWARD = "two  spaces\ttab\u00a0nbsp\u2028sep é🐕 e\u0301 "
AWKWARD += "Привет, мир! 你好。 <eos> </s> <pad>\r\n\n x \n"


def options(group):
    return sorted(file.stem for file in (CONFIGS / group).glob("[!_]*.yaml"))


NOT_FROM_SCRATCH = "ngram", "arpa", "mixture", "auto", "pretrained", "finetuned"
NEURAL = [name for name in options("model") if name not in NOT_FROM_SCRATCH]


def prose(lines, seed=0):
    """Lines with some grammar, punctuation and rare words."""
    pick = random.Random(seed)
    nouns = ["cat", "dog", "fox", "café", "king", "bird", "child", "horse"]

    def line():
        noun = pick.choice(nouns)
        rare = "".join(pick.choices("abcdefgh", k=5))
        thing = rare if pick.random() < 0.1 else pick.choice(nouns)
        verb = ["sees", "likes", "chases", "finds"][(nouns.index(noun) + pick.randrange(2)) % 4]
        return f"The {noun} {verb} a {thing}{pick.choice(['.', '.', ', and runs!'])}\n"

    return "".join(line() for _ in range(lines))


def fitted(tokenizer, text):
    tokenizer.fit(Text(text.encode()))
    return tokenizer


def encoded(tokenizer, text):
    return np.array(tokenizer.encode(text), np.int32)


def residual_of(tokenizer, text):
    blocks = Text(text.encode()).blocks()
    return Residual.fit(
        [Residual.observe(tokenizer.analyse(block)) for block in blocks], tokenizer.examples()
    )


def held_out(tokenizer, train, text):
    return HeldOut.encode(Text(text.encode()), tokenizer, residual_of(tokenizer, train))


def cli(*arguments, stdin=""):
    """Run a command in this process, a sweep's jobs too, which spares importing torch again."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    handler = signal.getsignal(signal.SIGTERM)
    with (
        mock.patch.object(sys, "argv", ["lmresearch", *map(str, arguments)]),
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
        mock.patch.object(sys, "unraisablehook"),
        mock.patch.object(Worker, "call", lambda _, function, *given: function(*given)),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
    signal.signal(signal.SIGTERM, handler)
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())


def trained(*arguments, trust=()):
    """The run that `lmresearch train` makes."""
    done = cli("train", *arguments)
    assert done.status == 0, done.err
    return lmresearch.load(done.out.splitlines()[0], trust)


def records(done):
    assert done.status == 0, done.err
    return [json.loads(line) for line in done.out.splitlines()]


def rows(*arguments):
    """Of `lmresearch leaderboard`."""
    done = cli("leaderboard", *arguments, "--format", "json")
    assert done.status == 0, done.err
    return json.loads(done.out)


@contextlib.contextmanager
def interrupted_at(step):
    """The training inside this block is stopped before that step."""
    from lmresearch.training import Trainer

    original = Trainer._step

    def dying(trainer, *arguments):
        if trainer.progress.step == step:
            raise KeyboardInterrupt
        return original(trainer, *arguments)

    with mock.patch.object(Trainer, "_step", dying), contextlib.suppress(KeyboardInterrupt):
        yield


def spawn(*arguments, **settings):
    command = [sys.executable, "-m", "lmresearch", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **pipes, **settings)


def vouch_for(folder):
    """Make a run's checksums match its changed files, as their author could."""
    write_json(folder / "result.json", read_result(folder) | {"checksums": checksums(folder)})


def curves(folder):
    """Every logged (step, value) by tag, through TensorBoard's reader, with nothing purged."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    found = {}
    for file in folder.glob("*tfevents*"):
        for event in LegacyEventFileLoader(str(file)).Load():
            for value in event.summary.value:
                found.setdefault(value.tag, []).append((event.step, value.simple_value))
    return found


def copy_of(folder, to, group, settings=(), **fields):
    """What a board reads of a run, as if it were another configuration's."""
    shutil.copytree(folder, to, ignore=shutil.ignore_patterns("ngram", "checkpoint*", "proj*"))
    result = read_result(Path(folder))
    result["identity"] |= {"group": group, "settings": group}
    result["settings"] |= dict(settings)
    write_json(to / "result.json", result | fields)
