"""The jobs of a sweep: each one's failure is shown and stored, and the others go on."""

import json
import math
import os
import traceback
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmresearch.config.compose import SweepJob, launch
from lmresearch.pipeline.device_slots import on_a_free_device
from lmresearch.pipeline.train import plan, train
from lmresearch.runs.folder import RESULT
from lmresearch.runs.naming import folder_of
from lmresearch.runs.result import outline
from lmresearch.support.console import note
from lmresearch.support.errors import Diverged, UserError, cause
from lmresearch.support.files import cache_folder, digest, remove, write_json
from lmresearch.support.job import Job
from lmresearch.support.machine import keep_freed_memory, process_count


def perform(job: Job) -> dict[str, Any]:
    """For the command line, in whichever process: train or plan a job, and return its outcome."""
    keep_freed_memory()
    if job.dry_run:
        return {"status": "planned", **plan(job)}
    run = train(job)
    return {**run.result, "folder": str(run.folder)}


def sweep(flags: list[str], overrides: list[str], config_dir: str | None) -> list[dict[str, Any]]:
    """Each job's outcome. Jobs report through files, since they may run on other machines."""
    if process_count() > 1:
        raise UserError("torchrun makes one run. Start a sweep without it.")
    reports = cache_folder().absolute() / "sweeps" / uuid.uuid4().hex
    reports.mkdir(parents=True)
    task, lost = _Task(reports), []
    try:
        try:
            launch(task, flags, overrides, config_dir)
        except UserError, OSError:
            raise
        except Exception as error:  # jobs catch their own, so the launcher has lost a process
            reason = f"{cause(error).splitlines()[0]} The same command goes on from here."
            lost = [{"status": "failed", "overrides": ["(the launcher)"], "error": reason}]
        return [json.loads(file.read_text()) for file in sorted(reports.glob("*.json"))] + lost
    finally:
        remove(reports)


@dataclass
class _Task:
    reports: Path

    def __call__(self, launched: SweepJob) -> float:
        """Returns validation bits per byte, which a search minimises."""
        number, overrides, resolve, unstarted = launched
        marker = folder_of(unstarted, digest(overrides))
        try:
            with on_a_free_device(resolve(), self.reports) as job:
                outcome = perform(job)
            remove(marker)
        except Exception as error:
            if not isinstance(error, UserError | OSError):
                traceback.print_exc()
            status = "diverged" if isinstance(error, Diverged) else "failed"
            note(f"Job {status}: {' '.join(overrides)}\n  {cause(error)}")
            outcome = outline(unstarted, status) | {"error": cause(error), "overrides": overrides}
            if not getattr(error, "is_stored", False) and not unstarted.dry_run:
                with suppress(OSError):
                    marker.mkdir(parents=True, exist_ok=True)
                    write_json(marker / RESULT, outcome)
        write_json(
            self.reports / f"{number:09}-{os.getpid()}.json", outcome | {"overrides": overrides}
        )
        return (outcome.get("valid") or {}).get("bits_per_byte") or math.inf
