"""`lmresearch check`: the model contract, on a briefly trained model."""

import tempfile
from dataclasses import replace

import numpy as np

from lmresearch.models.contract import check_contract
from lmresearch.runs.execution import execute
from lmresearch.runs.job import Job

STEPS, TOKENS = 10, 200


def check_job(job: Job) -> list[tuple[str, float]]:
    if "trainer" in job.options:
        job = job.with_option(job["trainer"].changed(max_steps=STEPS))
    with tempfile.TemporaryDirectory() as folder:
        run = execute(replace(job, general=replace(job.general, output_dir=folder)))
        tokens = run.tokenizer.analyse(next(run.held_out_text("valid").blocks())).ids
        return [*check_contract(run.model, tokens[:TOKENS].astype(np.int64))]
