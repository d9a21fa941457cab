"""Kill runs, fill their disk, truncate their files and race them. Exits with 1 at a wrong outcome.

Every job has a known result, from an undisturbed run. After each fault, a command must give that
result or a short error, and the same command again must finish the job.
"""

import argparse
import json
import math
import os
import random
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import lmresearch
from lmresearch.leaderboard import rank

STORED = Path(__file__).parents[1] / "tests/stored/format-2-inheriting"
STEPS = "trainer.checkpoint_every_steps=5 trainer.device=cpu trainer.patience=null"
BPE, SMALL = (
    "tokenizer=bpe tokenizer.vocab_size=400",
    f"model.width=32 trainer.batch_size=16 {STEPS}",
)
PARTS = f"model.parts=['model=ngram','model=lstm {SMALL} trainer.max_steps=100']"
JOBS = {  # by the name of the model in the last run of each
    "ngram": "tokenizer=word model=ngram",
    "lstm": f"{BPE} model=lstm {SMALL} model.dropout=0.2 trainer.max_steps=500",
    "mamba2": f"{BPE} model=mamba2 {SMALL} trainer.max_steps=100",
    "mixture": f'{BPE} model=mixture model.cache=true "{PARTS}"',
    "pretrained": f'model=pretrained "model.name={STORED}/model"',
    "finetuned": f'"init_from={STORED}/gpt2" {STEPS} trainer.max_steps=100',
    "gru": f"-m {BPE} model=gru {SMALL} trainer.max_steps=300",  # in a sweep's worker
}
os.environ["OMP_NUM_THREADS"] = "1"


def start(job: str, place: Path, *more: str, **options) -> subprocess.Popen:
    command = [sys.executable, "-m", "lmresearch", "train", *shlex.split(JOBS[job])]
    command.append(f"output_dir={place}/runs")
    settings = os.environ | {"LMRESEARCH_CACHE": str(place / "cache")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*command, *more], env=settings, **pipes, **options)


def ended(process: subprocess.Popen) -> bool:
    """Whether it succeeded. If not, it must have said why in plain words."""
    errors = process.communicate()[1]
    assert "Traceback" not in errors, errors
    assert process.returncode == 0 or "Error: " in errors, (process.returncode, errors)
    return process.returncode == 0


def finished(job: str, place: Path) -> dict[Path, dict]:
    """The job's scores by folder, if it calls itself finished. The board must then rank it."""
    found = {}
    for file in place.glob("runs/*/result.json"):
        with suppress(ValueError):  # a mixture needs its parts' own folders no longer
            result = json.loads(file.read_text())
            if result["status"] == "finished" and result["model"] == job:
                found[file.parent] = {split: result[split] for split in ("valid", "test")}
    assert not found or {*found} <= {*rank([place / "runs"]).folders}
    return found


class Trial:
    def __init__(self, job: str, scratch: Path) -> None:
        self.job, self.scratch, self.reference = job, scratch, scratch / f"{job}-undisturbed"
        began = time.perf_counter()
        assert ended(start(job, self.reference))
        self.seconds, self.expected = time.perf_counter() - began, self.scores(self.reference)

    def scores(self, place: Path) -> list[dict]:
        return [*finished(self.job, place).values()]

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def finish(self, place: Path) -> None:
        assert self.scores(place) in ([], self.expected)
        assert ended(start(self.job, place)) and self.scores(place) == self.expected
        (run,) = finished(self.job, place)
        bits = lmresearch.load(run).evaluate()["bits"]
        assert math.isclose(bits, self.expected[0]["test"]["bits"], rel_tol=1e-9)

    def kill(self, count: int, pick: random.Random) -> str:
        """The moments are counted from the run's first file, so that few are spent on imports."""
        kills, runs = 0, 0
        while kills < count:
            place, runs = self.fresh(), runs + 1
            while kills < count and not self.scores(place):
                process = start(self.job, place)
                process.stderr.readline()
                time.sleep(pick.uniform(0, self.seconds / 2))
                process.send_signal(pick.choice([signal.SIGKILL] * 3 + [signal.SIGTERM]))
                assert "Traceback" not in (errors := process.communicate()[1]), errors
                kills += process.returncode != 0
            self.finish(place)
        return f"{kills} kills over {runs} runs"

    def fill(self, disk: Path | None) -> str:
        """With ever more room, until the job fits. Without a disk, the size of a file is capped."""
        room, refusals = 1 << 12, 0
        while True:
            place = Path(tempfile.mkdtemp(dir=disk or self.scratch))
            if disk:
                with (place / "ballast").open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - room)
            limit = [resource.RLIM_INFINITY if disk else room] * 2
            cap = {"preexec_fn": lambda x=limit: resource.setrlimit(resource.RLIMIT_FSIZE, x)}
            fitted = ended(start(self.job, place, **cap))
            (place / "ballast").unlink(missing_ok=True)
            self.finish(place)
            shutil.rmtree(place)
            if fitted:
                return f"{refusals} full disks"
            room, refusals = room * 4, refusals + 1

    def truncate(self, most: int | None, pick: random.Random) -> str:
        """Each file in turn, of the runs and of the cache, or so many of them."""
        files = [f for f in self.reference.rglob("*") if f.is_file() and f.stat().st_size]
        files = pick.sample(sorted(files), min(most or len(files), len(files)))
        for file in files:
            place = shutil.copytree(self.reference, self.fresh() / "copy")
            os.truncate(place / file.relative_to(self.reference), file.stat().st_size // 2)
            if file.is_relative_to(self.reference / "cache"):
                shutil.rmtree(place / "runs")
            assert ended(start(self.job, place)), file
            self.finish(place)
        return f"{len(files)} truncated files"

    def race(self) -> str:
        place = self.fresh()
        racers = [start(self.job, place, f"output_dir={place}/{i % 4}/runs") for i in range(8)]
        assert all(map(ended, racers))
        assert [self.scores(place / str(i)) for i in range(4)] == [self.expected] * 4
        return "8 jobs over one cache, two to a folder"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=25, help="of each job")
    parser.add_argument("--jobs", nargs="+", choices=[*JOBS], default=[*JOBS])
    parser.add_argument("--files", type=int, help="how many to truncate; by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--disk", type=Path, help="a small, empty file system to fill")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for job in options.jobs:
            trial = Trial(job, Path(folder))
            print(job, "survived", trial.kill(options.kills, random.Random(options.seed)))
            print(job, "survived", trial.fill(options.disk))
            print(job, "survived", trial.truncate(options.files, random.Random(options.seed)))
            print(job, "survived", trial.race(), flush=True)
