"""What a job takes from a stored run: its fitted tokenizer and, under `init_from`, its past."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmresearch.evaluation.overlap import Passages
from lmresearch.runs.folder import PASSAGES, TOKENIZER, is_finished
from lmresearch.runs.result import Parent, training_texts
from lmresearch.runs.run import Run
from lmresearch.support.errors import UserError
from lmresearch.support.files import digest, load_arrays
from lmresearch.support.job import Job


class Inherited(NamedTuple):
    tokenizer: dict[str, np.ndarray] | None = None  # its state
    passages: Passages | None = None  # that the weights have been trained on
    parent: Parent | None = None


def inherited_by(job: Job, resumed: Run | None = None) -> Inherited:
    """A resumed run has its own copy of all this, so its parent may have gone."""
    parent = resumed.result.get("parent") if resumed else None
    if not job.tokenizer_run:
        return Inherited(parent=parent)
    if resumed and (resumed.folder / TOKENIZER).exists():
        own = Passages.restore(load_arrays(resumed.folder / PASSAGES))
        return Inherited(resumed.tokenizer.state(), own, parent)
    source = _finished_run(job.tokenizer_run, job)
    if not job.init_from:
        return Inherited(source.tokenizer.state(), None, parent)
    has_known_text = source.result["train_tokens"] is not None
    passages = source.passages if has_known_text else None
    return Inherited(source.tokenizer.state(), passages, parent or _as_parent(source))


def open_parent(job: Job, expected: Parent | None) -> Run:
    run = _finished_run(job.init_from or "", job)
    if not expected or _as_parent(run)["identity"] != expected["identity"]:
        raise UserError(f"{run.folder} is no longer the run that this one was to start from.")
    return run


def _finished_run(path: str, job: Job) -> Run:
    run = Run(Path(path), job.modules, job.folders)
    if not is_finished(run.folder):
        status = "damaged" if run.result["status"] == "finished" else run.result["status"]
        raise UserError(f"{run.folder} is {status}. Only a finished run can be built on.")
    return run


def _as_parent(run: Run) -> Parent:
    identity = run.result["identity"]
    return Parent(
        run=run.folder.resolve().name,
        # Two runs of one identity may differ, as under a budget in seconds.
        identity=digest([identity["run"], run.result["valid"]["bits_per_token"]]),
        step=0,
        group=identity["group"],
        texts=training_texts(run.result),
    )
