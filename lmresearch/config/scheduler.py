"""Jobs under submitit: each is waited for, and none that is still in the queue is sent again.

Left alone, Hydra's launcher gives up at the first job that is killed or cancelled.
"""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import submitit
from filelock import FileLock

from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.files import write_json

SUBMITTED = "submitted.json"  # by a hash of each job's settings, its latest Slurm id and folder
ENDING = "COMPLETING"  # as just after it was cancelled
LONGEST_PAUSE = 30  # seconds between two questions to Slurm
LATE_FILE_SECONDS = 5  # for a result to appear on a shared file system


class _EndedJob(NamedTuple):
    """All that Hydra's launcher asks of one of submitit's jobs."""

    result: Any

    def results(self) -> list[Any]:
        return [self.result]


@contextmanager
def waiting_for_all(
    sweeps: str, key_of: Callable[[list[str]], str], in_place_of: Callable[[list[str], str], Any]
) -> Iterator[None]:
    """`key_of(overrides)` is the same only for the same job.

    `in_place_of(overrides, reason)` stands for the result of a job that left none.
    """
    submit = submitit.AutoExecutor.map_array

    def map_array(executor: Any, launcher: Any, *columns: Sequence[Any]) -> list[Any]:
        def submit_these(indices: list[int]) -> list[Any]:
            return submit(executor, launcher, *([column[i] for i in indices] for column in columns))

        overrides = columns[0]
        if executor.cluster == "slurm":
            jobs = _queued_once(Path(sweeps), [*map(key_of, overrides)], submit_these)
            _wait_for_slurm(jobs)
        else:
            jobs = submit_these([*range(len(overrides))])
            for job in jobs:
                job.wait()
        results = [*map(_result, jobs, overrides, [in_place_of] * len(jobs), strict=True)]
        return [*map(_EndedJob, results)]

    with patch.object(submitit.AutoExecutor, "map_array", map_array):
        yield


def _queued_once(
    sweeps: Path, keys: list[str], submit: Callable[[list[int]], list[Any]]
) -> list[Any]:
    """A job for each key: the one that is still in Slurm's queue, or a new one."""
    with FileLock(sweeps / ".submitted.lock"):
        known = {}
        with suppress(OSError, ValueError):
            known = json.loads((sweeps / SUBMITTED).read_text())
        if (queue := _slurm_queue()) is None:
            raise UserError("Slurm's squeue does not answer, so no job was submitted.")
        known = {
            key: place for key, place in known.items() if queue.get(place[1], ENDING) != ENDING
        }
        if waiting := sum(key in known for key in keys):
            note(f"{waiting} of these jobs are in Slurm's queue already. Waiting for those too.")
        if missing := [i for i, key in enumerate(keys) if key not in known]:
            jobs = submit(missing)
            known |= {
                keys[i]: [str(job.paths.folder), job.job_id]
                for i, job in zip(missing, jobs, strict=True)
            }
            write_json(sweeps / SUBMITTED, known)
            note(f"Submitted {len(jobs)} jobs, which go on even if this command ends.")
    return [submitit.SlurmJob(*known[key]) for key in keys]


def _wait_for_slurm(jobs: Sequence[Any]) -> None:
    """submitit asks sacct, which knows nothing on a cluster that keeps no accounts."""
    began = asked = time.monotonic()
    while waiting := {job.job_id for job in jobs if not job.paths.result_pickle.exists()}:
        time.sleep(0.5)
        if (now := time.monotonic()) - asked > min(LONGEST_PAUSE, 1 + (now - began) / 20):
            asked, queue = now, _slurm_queue()
            if queue is not None and not queue.keys() & waiting:
                if not all(job.paths.result_pickle.exists() for job in jobs):
                    time.sleep(LATE_FILE_SECONDS)
                return


def _slurm_queue() -> dict[str, str] | None:
    """The state of each of this user's jobs that has not ended, or None if Slurm does not say."""
    command = "squeue", "--me", "--all", "--array", "--noheader", "--format=%i %T"
    settings = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    try:
        lines = subprocess.check_output(command, text=True, env=settings, timeout=120).splitlines()
    except OSError, subprocess.SubprocessError:
        return None
    return dict(line.split() for line in lines)


def _result(job: Any, overrides: list[str], in_place_of: Callable[[list[str], str], Any]) -> Any:
    if job.paths.result_pickle.exists():
        with suppress(submitit.core.utils.FailedJobError):
            return job.results()[0]
    reason = f"Job {job.job_id} was killed or cancelled. Its log is in {job.paths.folder}."
    return in_place_of(overrides, reason)
