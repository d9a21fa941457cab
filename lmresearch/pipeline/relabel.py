"""Changing what a finished run may change: its labels, its paths and its list of metrics."""

from dataclasses import replace
from typing import Any

from lmresearch.evaluation import HeldOut
from lmresearch.evaluation.metrics import measure
from lmresearch.runs.events import add_final_scalars
from lmresearch.runs.folder import amend
from lmresearch.runs.result import SPLITS
from lmresearch.runs.run import Run, user_metrics
from lmresearch.support.console import note
from lmresearch.support.files import strict_json
from lmresearch.support.job import Job


def relabel(run: Run, asked: Job) -> None:
    """`asked` has the run's identity. The metrics that it names are measured again."""
    result: dict[str, Any] = {**run.result}
    fields: dict[str, Any] = {key: value for key, value in asked.labels.items() if value}
    if result["author"] and fields.get("author", result["author"]) != result["author"]:
        note(f"Note: this run's author was {result['author']}, and is now {asked.author}.")
    metrics = {target.rpartition(".")[2]: target for target in [*run.job.metrics, *asked.metrics]}
    stored, job = run.job, replace(run.job, metrics=(*metrics.values(),))
    # The same text may have moved, or be in another kind of file.
    if asked["data"].target == stored["data"].target:
        kept = {"context": stored["data"].settings["context"]}
        run.job = job = job.with_components(asked["data"].changed(**kept))
    if table := user_metrics(asked.metrics, asked.folders):
        fields["user_metrics"] = [*metrics]
        for split in SPLITS:
            text = HeldOut.encode(run.corpus_text(split), run.tokenizer, run.residual)
            bits = run.stored_bits[f"{split}.token_bits"].astype(float)
            values = measure(text.scored_with(bits), table)
            fields[split] = result[split] | strict_json(values)
            new = {k: v for k, v in values.items() if k not in result[split]}
            add_final_scalars(run.folder, {f"{split}/{name}": value for name, value in new.items()})
    if job != stored or result | fields != result:
        amend(run.folder, job, fields)
