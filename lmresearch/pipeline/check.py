"""`lmresearch check`: the model contract, on a briefly trained model."""

import tempfile
from dataclasses import replace

import numpy as np

from lmresearch.models.contract import check_contract
from lmresearch.pipeline.train import train
from lmresearch.support.job import Job

STEPS, TOKENS = 10, 200


def check_job(job: Job) -> list[tuple[str, float]]:
    if "trainer" in job.components:
        job = job.changed("trainer", max_steps=STEPS)
    with tempfile.TemporaryDirectory() as folder:
        run = train(replace(job, output_dir=folder))
        tokens = run.tokenizer.analyse(next(run.corpus_text("valid").blocks())).ids
        return [*check_contract(run.model, tokens[:TOKENS].astype(np.int64))]
