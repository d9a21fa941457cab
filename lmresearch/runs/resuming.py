"""`lmresearch resume`: going on with a run by its folder."""

import math
import shutil
from collections.abc import Sequence
from typing import Any

from lmresearch.runs.checking import require_known, with_full_paths
from lmresearch.runs.composition import parsed
from lmresearch.runs.events import event_files
from lmresearch.runs.execution import Execution, exclusive
from lmresearch.runs.job import GENERAL, Job
from lmresearch.runs.result import is_finished
from lmresearch.runs.run import Run
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.files import CHECKPOINT
lazy from lmresearch.training.checkpoint import fork_checkpoint, read_checkpoint

BUDGETS = {"trainer.max_steps", "trainer.max_epochs", "trainer.max_seconds"}
FIXED = (
    *("tokenizer.", "model.", "embedding.", "target_parameters", "seed", "data.context"),
    *("trainer.batch_size", "trainer.sequence_length", "trainer.validation_tokens"),
)


def resume_run(run: Run, overrides: Sequence[str]) -> Run:
    if not overrides and is_finished(run.folder):
        note(f"Already finished: {run.folder}")
        return run
    if run.result["model"] == "mixture" or "identity" not in run.result:
        raise UserError(f"{run.folder} has no training to go on with. Start a new run with train.")
    changes, stored = parsed(overrides), run.result["identity"]
    job = _changed(run, changes)
    execution = Execution(job, run.result["parent"])
    if execution.identity["texts"] != stored["texts"]:
        raise UserError(f"The corpus is not that of {run.folder}. Start a new run with train.")
    if (run.folder / CHECKPOINT).exists():
        now, then = execution.tokenize().tokenizer, run.tokenizer
        if now.tokens.tolist() != then.tokens.tolist():
            raise UserError(
                f"The corpus no longer gives the tokens that {run.folder} was trained on. "
                "Resume it with the version that made it, or start a new run with train."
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
    require_known(changes, {*GENERAL, *settings} - {"dry_run"})
    # A new budget stands alone.
    cleared = dict.fromkeys(BUDGETS) if BUDGETS & changes.keys() else {}
    for key, value in (cleared | changes).items():
        group, _, name = key.rpartition(".")
        (config[group] if group else config)[name] = value
    job = Job.of(config)
    return Job({g: with_full_paths(o.checked()) for g, o in job.options.items()}, job.general)


def _fork(run: Run, job: Job, changes: dict[str, object]) -> Run:
    def refusal(reason: str) -> UserError:
        return UserError(f"Cannot fork {run.folder}: {reason}. Start a new run with train.")

    if fixed := [key for key in changes if key.startswith(FIXED)]:
        raise refusal(f"{fixed[0]} changes the model, or what its checkpoint means")
    if not (run.folder / CHECKPOINT).exists():
        raise refusal("it has no checkpoint")
    _, progress = read_checkpoint(run.folder)
    origin = {
        "run": run.folder.name,
        "identity": run.result["identity"]["run"],
        "step": progress.step,
    }
    execution = Execution(job, origin)
    seconds = job["trainer"].settings["max_seconds"] or math.inf
    if execution.plan()["steps"] <= progress.step or seconds <= progress.seconds:
        raise UserError(
            f"{run.folder} has taken {progress.step:,} steps in {progress.seconds:,.0f} s, which "
            "leaves nothing of this budget. Give a larger one, such as trainer.max_steps."
        )
    with exclusive(execution.folder):
        if not (execution.folder / CHECKPOINT).exists():
            for file in event_files(run.folder)[-1:]:
                shutil.copyfile(file, execution.folder / file.name)
            fork_checkpoint(run.folder, execution.folder)
    return execution.run()
