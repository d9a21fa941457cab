"""The jobs of a sweep: each one's failure is shown and stored, and the others go on."""

import atexit
import json
import math
import os
import traceback
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from lmresearch.config.launching import SweepJob, launch
from lmresearch.pipeline.device_slots import on_a_free_device
from lmresearch.pipeline.train import plan, train
from lmresearch.pipeline.worker import Worker, WorkerDied
from lmresearch.runs.folder import RESULT, mark_failed
from lmresearch.runs.naming import folder_of
from lmresearch.runs.result import outline
from lmresearch.support.console import note
from lmresearch.support.errors import Diverged, UserError, cause
from lmresearch.support.files import cache_folder, digest, remove, write_json
from lmresearch.support.job import Job
from lmresearch.support.machine import keep_freed_memory, process_count

WORKER = Worker()  # of this process, which may be one of a launcher's
atexit.register(WORKER.stop)


class Outcome(float):
    """Validation bits per byte, which a search minimises, with the job's `fields`."""

    fields: dict[str, Any]


def perform(job: Job, announce: Callable[[Path], object] = lambda folder: None) -> dict[str, Any]:
    """For the command line, in whichever process: train or plan a job, and return its outcome."""
    keep_freed_memory()
    if job.dry_run:
        return {"status": "planned", **plan(job)}
    run = train(job, announce)
    return {**run.result, "folder": str(run.folder)}


def sweep(flags: list[str], overrides: list[str], config_dir: str | None) -> list[dict[str, Any]]:
    """Each job's outcome."""
    if process_count() > 1:
        raise UserError("torchrun makes one run. Start a sweep without it.")
    locks = cache_folder().absolute() / "sweeps" / uuid.uuid4().hex
    try:
        outcomes = launch(partial(_run, locks), _lost, flags, overrides, config_dir)
    except UserError, OSError:
        raise
    except Exception as error:  # jobs catch their own
        reason = f"{cause(error).splitlines()[0]}\nThe same command skips the finished jobs."
        raise UserError(f"The launcher failed. {reason}") from error
    finally:
        WORKER.stop()
        remove(locks)
    return [outcome.fields for outcome in outcomes]


def _run(locks: Path, launched: SweepJob) -> Outcome:
    try:
        job = launched.resolve()
        if launched.has_own_process:
            fields = _attempt(job, locks, _pointer(launched))
        else:
            fields = WORKER.call(_attempt, job, locks, _pointer(launched))
    except WorkerDied as death:
        return _lost(launched, str(death))
    except Exception as error:
        fields = _failure(error)
    if fields.pop("is_unexpected", False):  # after some CUDA errors, a process can do no more
        WORKER.stop()
    return _outcome(launched, fields)


def _pointer(launched: SweepJob) -> Path:
    """A file that names the job's folder while it runs, in case it is killed."""
    key = digest([launched.outline.output_dir, os.getcwd(), launched.overrides])
    return cache_folder().absolute() / "sweeps" / f"{key}.json"


def _attempt(job: Job, locks: Path, pointer: Path) -> dict[str, Any]:
    """An error is let go inside the block, so its tensors are freed before the GPU is given up."""
    with on_a_free_device(job, locks):
        try:
            pointer.parent.mkdir(parents=True, exist_ok=True)
            return perform(job, lambda folder: write_json(pointer, str(folder.absolute())))
        except Exception as error:
            return _failure(error)


def _failure(error: Exception) -> dict[str, Any]:
    if is_unexpected := not isinstance(error, UserError | OSError):
        traceback.print_exc()
    return {
        "status": "diverged" if isinstance(error, Diverged) else "failed",
        "error": cause(error),
        "is_stored": getattr(error, "is_stored", False),
        "is_unexpected": is_unexpected,
    }


def _lost(launched: SweepJob, reason: str) -> Outcome:
    """For a job that could not say how it ended."""
    is_stored = False
    with suppress(OSError, ValueError):
        is_stored = mark_failed(Path(json.loads(_pointer(launched).read_text())), reason)
    return _outcome(launched, {"status": "failed", "error": reason, "is_stored": is_stored})


def _outcome(launched: SweepJob, fields: dict[str, Any]) -> Outcome:
    """A failure that has no run's folder gets one of its own, until the job succeeds."""
    overrides, _, unstarted, _ = launched
    marker, fields = folder_of(unstarted, digest(overrides)), fields | {"overrides": overrides}
    remove(_pointer(launched))
    if "error" not in fields:
        remove(marker)
    else:
        note(f"Job {fields['status']}: {' '.join(overrides)}\n  {fields['error']}")
        if not fields.pop("is_stored") and not unstarted.dry_run:
            with suppress(OSError):
                marker.mkdir(parents=True, exist_ok=True)
                write_json(marker / RESULT, outline(unstarted, fields["status"]) | fields)
    outcome = Outcome((fields.get("valid") or {}).get("bits_per_byte") or math.inf)
    outcome.fields = fields
    return outcome
