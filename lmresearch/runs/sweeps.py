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

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from lmresearch.runs import composition
from lmresearch.runs.checking import check
from lmresearch.runs.device_slots import on_a_free_device
from lmresearch.runs.execution import Execution, cause, outline, run_folder
from lmresearch.runs.identity import digest
from lmresearch.runs.job import General, Job
from lmresearch.runs.options import Option
from lmresearch.runs.result import RESULT
from lmresearch.support.console import note
from lmresearch.support.errors import Diverged, UserError
from lmresearch.support.files import cache_folder, remove, write_json
from lmresearch.support.machine import process_count


def perform(job: Job) -> dict[str, Any]:
    """Train a job, or only plan it; return what there is to report."""
    if job.general.dry_run:
        return {"status": "planned", "name": job.title, **Execution(job).plan()}
    run = Execution(job).run()
    return run.result | {"folder": str(run.folder)}


def sweep(flags: list[str], overrides: list[str], config_dir: str | None) -> list[dict[str, Any]]:
    """Each job's outcome. Jobs report through files, since they may run on other machines."""
    if process_count() > 1:
        raise UserError("torchrun makes one run. Start a sweep without it.")
    reports = cache_folder().absolute() / "sweeps" / uuid.uuid4().hex
    reports.mkdir(parents=True)
    task, lost = _Task(reports), []
    try:
        try:
            composition.launch(lambda config: task(config), flags, overrides, config_dir)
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

    def __call__(self, config: DictConfig) -> float:
        """Returns validation bits per byte, which a search minimises."""
        overrides = composition.launched_overrides()
        unstarted = _placeholder(config)
        marker = run_folder(unstarted, digest(overrides))
        try:
            with on_a_free_device(check(composition.launched(config)), self.reports) as job:
                outcome = perform(job)
            remove(marker)
        except Exception as error:
            if not isinstance(error, UserError | OSError):
                traceback.print_exc()
            status = "diverged" if isinstance(error, Diverged) else "failed"
            note(f"Job {status}: {' '.join(overrides)}\n  {cause(error)}")
            outcome = outline(unstarted, status) | {"error": cause(error), "overrides": overrides}
            if not getattr(error, "is_stored", False) and not unstarted.general.dry_run:
                with suppress(OSError):
                    marker.mkdir(parents=True, exist_ok=True)
                    write_json(marker / RESULT, outcome)
        number = getattr(HydraConfig.get().job, "num", 0)
        write_json(
            self.reports / f"{number:09}-{os.getpid()}.json", outcome | {"overrides": overrides}
        )
        return (outcome.get("valid") or {}).get("bits_per_byte") or math.inf


def _placeholder(config: DictConfig) -> Job:
    """Enough of a job to store a failure that came before it had an identity."""
    choices = HydraConfig.get().runtime.choices
    options = {g: Option(g, choices[g], "", {}) for g in ("data", "tokenizer", "model")}
    return Job(options, General(output_dir=str(config.output_dir), dry_run=config.dry_run is True))
