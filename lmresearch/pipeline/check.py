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
        block = next(run.held_out_text("valid").blocks())
        encoding = run.tokenizer.analyse(block)
        # A tokenizer that reports nothing as dropped must be able to give the text back.
        spelled = run.tokenizer.tokens[encoding.ids].joined()
        is_whole = bool(encoding.dropped) or np.array_equal(spelled, block.data)
        promises = check_contract(run.model, encoding.ids[:TOKENS].astype(np.int64))
        return [*promises, ("the tokenizer reports what it drops", float(not is_whole))]
