"""`lmresearch resume`: going on with a run by its folder."""

import shutil
from collections.abc import Sequence
from typing import Any

from lmresearch.runs.checking import require_known, with_full_paths
from lmresearch.runs.composition import parsed
from lmresearch.runs.events import EVENTS
from lmresearch.runs.execution import Execution
from lmresearch.runs.job import GENERAL, Job
from lmresearch.runs.run import Run
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.files import atomic

BUDGETS = {"trainer.max_steps", "trainer.max_epochs", "trainer.max_seconds"}


def resume_run(run: Run, overrides: Sequence[str]) -> Run:
    if run.result["status"] == "finished" and not overrides:
        note(f"Already finished: {run.folder}")
        return run
    if run.result["model"] == "mixture" or "identity" not in run.result:
        raise UserError(f"{run.folder} has no training to go on with. Start a new run with train.")
    changes, stored = parsed(overrides), run.result["identity"]
    job = _changed(run, changes)
    execution = Execution(job, run.result["parent"])
    if execution.known["train_text"] != run.result["train_text"]:
        raise UserError(
            f"The training text is not that of {run.folder}. Start a new run with train."
        )
    if execution.identity["settings"] == stored["settings"]:
        earlier = run.result.get("earlier_code", [])
        if stored["code"] != execution.identity["code"]:
            # Two versions of the code made this run, so it is pooled with no other.
            earlier = [*earlier, stored["code"]]
        if earlier:
            execution.identity["group"] = stored["run"]
        execution.identity["run"], execution.folder = stored["run"], run.folder
        execution.known["earlier_code"] = earlier
        return execution.run()
    return _fork(run, job, changes)


def _changed(run: Run, changes: dict[str, object]) -> Job:
    for option in run.job.options.values():
        option.require_trusted(run.trust)
    config: dict[str, Any] = run.job.config() | {"output_dir": str(run.folder.resolve().parent)}
    config |= {key: run.result[key] for key in ("name", "author", "tags")}
    settings = [f"{g}.{key}" for g, o in run.job.options.items() for key in o.parameters()]
    require_known(changes, [*GENERAL, *settings])
    cleared = (
        dict.fromkeys(BUDGETS) if BUDGETS & changes.keys() else {}
    )  # a new budget stands alone
    for key, value in (cleared | changes).items():
        group, _, name = key.rpartition(".")
        (config[group] if group else config)[name] = value
    job = Job.of(config)
    return Job({g: with_full_paths(o.checked()) for g, o in job.options.items()}, job.general)


def _fork(run: Run, job: Job, changes: dict[str, object]) -> Run:
    checkpoint = run.folder / "checkpoint.safetensors"
    fixed = [key for key in changes if key.startswith(("tokenizer.", "model.", "target_"))]
    if fixed or not checkpoint.exists():
        reason = f"{fixed[0]} changes the model itself" if fixed else "it has no checkpoint"
        raise UserError(f"Cannot fork {run.folder}: {reason}. Start a new run with train.")
    from lmresearch.training.checkpoint import read_progress

    origin = {"identity": run.result["identity"]["run"], "step": read_progress(run.folder).step}
    execution = Execution(job, {"run": run.folder.name, **origin})
    execution.folder.mkdir(parents=True, exist_ok=True)
    if not (execution.folder / checkpoint.name).exists():
        for name in EVENTS, checkpoint.name:
            with atomic(execution.folder / name) as draft:
                shutil.copyfile(run.folder / name, draft)
    return execution.run()
