"""One job, from text to `result.json`."""

import json
import platform
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import lmresearch
from lmresearch.config.resolve import validated
from lmresearch.corpus import Corpus, Source, Text
from lmresearch.evaluation.evaluator import HeldOut
from lmresearch.evaluation.metrics import METRICS, Metric, Score, measure, overlap_note, perplexity
from lmresearch.evaluation.overlap import Passages
from lmresearch.generation.sampling import sample_for_tensorboard
from lmresearch.models import Estimator, Fitted, TrainingData
from lmresearch.models.estimator import estimator_of
from lmresearch.pipeline.identity import classes_of, identify
from lmresearch.pipeline.inheritance import Inherited, inherited_by, open_parent
from lmresearch.pipeline.parts import compose_parts
from lmresearch.pipeline.relabel import relabel
from lmresearch.pipeline.source_code import copy_user_source
from lmresearch.pipeline.token_cache import Tokenized, tokenize
from lmresearch.runs.events import Events
from lmresearch.runs.folder import (
    BITS,
    PROBE,
    RESULT,
    SOURCE,
    is_finished,
    locked,
    writing,
)
from lmresearch.runs.naming import claim, folder_of, folder_prefix
from lmresearch.runs.probe import make_probe
from lmresearch.runs.result import SPLITS
from lmresearch.runs.run import Run, user_metrics
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.files import CHECKPOINT, save_arrays
from lmresearch.support.importing import importable
from lmresearch.support.job import Job
from lmresearch.support.machine import cpu_name, process_rank, return_freed_memory, thread_count

LARGE_TEXT_BYTES = 100_000_000
VERIFIED_TOKENS = 64
TRAIN_SAMPLE = 50_000  # the first training tokens, scored for a model that logs no training curve


@dataclass
class Prepared:
    """A job whose text has been read, with all settled that depends on it."""

    estimator: Estimator
    corpus: Corpus | None  # let go before fitting, to free its memory or its temporary file
    tokenized: Tokenized
    metrics: list[Metric]
    folder: Path
    result_fields: dict[str, Any]  # those that are known before training


def train(job: Job, announce: Callable[[Path], object] = lambda folder: None) -> Run:
    """Train the job, resume it if it was cut short, or skip it if it is finished.

    `announce` is told the run's folder before anything is written there.
    """
    if job.dry_run:
        raise UserError("dry_run=true makes no run. Use it with lmresearch train.")
    with importable(job.folders):
        announce((prepared := prepare(job)).folder)
        return execute(prepared)


def plan(job: Job) -> dict[str, Any]:
    """The sizes of a job, without training it."""
    with importable(job.folders):
        prepared = prepare(job)
        for line in prepared.corpus.report if prepared.corpus else ():
            note(line)
        tokenizer, tokens = prepared.tokenized.tokenizer, prepared.tokenized.train
        sizes = {"vocab_size": tokenizer.vocab_size, **prepared.estimator.plan(tokenizer, tokens)}
        prepared.estimator.leave_processes()
        return {"name": prepared.estimator.job.title, **sizes}


def prepare(
    job: Job,
    inherited: Inherited | None = None,
    corpus: Corpus | None = None,
    trust: Sequence[str] | None = None,
) -> Prepared:
    """Read and tokenize the text, and find the run's folder.

    A resumed run or a mixture passes on what it has already. A stored job's parts may import
    only the modules in `trust`.
    """
    estimator, metrics = estimator_of(job), user_metrics(job.metrics, job.folders)
    environment = _environment(job) | estimator.environment()  # fails early for want of a device
    estimator.connect_processes()
    inherited = inherited or inherited_by(job)
    corpus, parent = corpus or job["data"].build(Source).load(), inherited.parent
    compose_parts(estimator, corpus, trust)
    job, tokenized = estimator.job, tokenize(estimator, corpus.train, inherited)
    estimator.open_parent = partial(open_parent, job, parent)
    if estimator.part_jobs:
        estimator.train_part = partial(
            _train_part, replace(corpus, report=()), inherited, tokenized
        )
    size, ceiling = tokenized.tokenizer.vocab_size, job["tokenizer"].settings.get("vocab_size")
    if "tokenizer.vocab_size" in job.overridden - job.unused and size < (ceiling or 0):
        note(f"Note: tokenizer.vocab_size has no effect, since the text gives {size:,} tokens.")
    estimator.resolve_from_data(tokenized.tokenizer, len(corpus.train))
    identity = identify(estimator, corpus, tokenized.tokenizer, tokenized.fingerprint, parent)
    known = {
        "identity": identity,
        "is_seeded": estimator.is_seeded,
        "parent": parent,
        "train_text": {"sha256": corpus.train.sha256, "bytes": len(corpus.train)},
        "environment": environment,
    }
    return Prepared(estimator, corpus, tokenized, metrics, folder_of(job, identity["run"]), known)


def _train_part(corpus: Corpus, inherited: Inherited, tokenized: Tokenized, job: Job) -> Run:
    """On the text that the whole has read, since the files may change in the meantime."""
    prepared = prepare(validated(job), inherited, corpus)
    if prepared.tokenized.sha256 != tokenized.sha256:
        raise UserError(
            f"model={job['model'].name} has its own vocabulary, so it cannot be a part."
        )
    return execute(prepared)


def execute(prepared: Prepared) -> Run:
    job, folder = prepared.estimator.job, prepared.folder
    if process_rank():
        _run_other_rank(prepared)
    if not folder.exists():
        _mention_older_code(prepared)
    folder = prepared.folder = claim(folder, job)
    with locked(folder):
        finished = is_finished(folder)
        prepared.estimator.join_processes(not finished)
        if finished:
            note(f"Already finished: {folder}")
            relabel(Run(folder, job.modules, job.folders), job)
        else:
            note(f"{'Resuming' if (folder / RESULT).exists() else 'Starting'} {folder}")
            if not prepared.estimator.part_jobs:  # each part says its own
                note(_device_line(prepared.result_fields["environment"]))
            with writing(folder, job, prepared.result_fields) as result:
                result |= _fit_and_score(prepared)
    prepared.estimator.leave_processes()
    of_parts = [*part.modules for part in prepared.estimator.part_jobs]
    return Run(folder, job.modules + of_parts, job.folders)


def _fit_and_score(prepared: Prepared) -> dict[str, Any]:
    assert prepared.corpus
    estimator, tokenized, folder = prepared.estimator, prepared.tokenized, prepared.folder
    overlaps = _report(prepared.corpus, tokenized.passages)
    tokenizer, test_text = tokenized.tokenizer, Text(prepared.corpus.test.data)
    valid = HeldOut.encode(prepared.corpus.valid, tokenizer, tokenized.residual)
    is_large = len(prepared.corpus.train) > LARGE_TEXT_BYTES
    prepared.corpus = None
    if is_large:
        return_freed_memory()
    tokenized.copy_to(folder)
    copy_user_source(classes_of(estimator), folder / SOURCE)

    table = [*METRICS, *prepared.metrics]
    log, began = Events(folder, estimator.job, table, valid.scored_with), time.perf_counter()
    fitted = estimator.fit(TrainingData(tokenizer, tokenized.train, valid.tokens), folder, log)
    fields: dict[str, Any] = {
        "train_seconds": time.perf_counter() - began,
        "train_tokens": len(tokenized.train),
    }

    model, known = fitted.model, fitted.token_bits
    estimator.verify(model, valid.tokens[:VERIFIED_TOKENS])
    test = HeldOut.encode(test_text, tokenizer, tokenized.residual)
    scores = {
        split: text.scored_with(known[split]) if split in known else text.score(model)
        for split, text in zip(SPLITS, (valid, test), strict=True)
    }
    has_curve = fitted.step or any(tag.startswith("train/") for tag in log.last_steps)
    if not (has_curve or estimator.is_network):  # a pretrained network never saw this text
        bits = -model.log2_probabilities(tokenized.train[:TRAIN_SAMPLE]).mean()
        log.scalars(0, "train", {"bits_per_token": bits, "perplexity": perplexity(bits)})
    log.text(fitted.step, "sample", sample_for_tensorboard(model, tokenizer))
    save_arrays(folder / PROBE, make_probe(model, tokenizer, tokenized.train))
    fields |= {
        "tokenizer_sha256": tokenized.sha256,
        "user_metrics": [m.name for m in prepared.metrics],
    }
    return fields | record(fitted, scores, overlaps, table, folder, log)


def _report(corpus: Corpus, passages: Passages) -> list[float]:
    """Say what was read. Returns how much of each held-out text is in the training text."""
    for line in corpus.report:
        note(line)
    overlaps = []
    for split in SPLITS:
        text = corpus.texts[split]
        overlaps.append(
            1.0 if text.sha256 == corpus.train.sha256 else passages.overlap(text) or 0.0
        )
        if warning := overlap_note(split, overlaps[-1]):
            note(warning)
    return overlaps


def record(
    fitted: Fitted,
    scores: Mapping[str, Score],
    overlaps: list[float],
    table: list[Metric],
    folder: Path,
    log: Events,
) -> dict[str, Any]:
    """Store and log a model's scores on each split; return the fields for its result."""
    model, arrays = fitted.model, {}
    fields: dict[str, Any] = {"vocab_size": model.vocab_size, "parameters": model.parameters}
    for (split, score), shared in zip(scores.items(), overlaps, strict=True):
        fields[split] = measure(score, table) | model.diagnose(score.tokens)
        fields[split]["train_overlap"] = shared
        log.scores(fitted.step, split, fields[split])
        arrays[f"{split}.token_bits"] = score.token_bits.astype(np.float32)
        arrays[f"{split}.block_bits"] = score.block_bits
        arrays |= {f"{split}.block_{key}": x for key, x in score.blocks._asdict().items()}
    save_arrays(folder / BITS, arrays)
    return {**fitted.fields, **fields, **model.describe()}


def _run_other_rank(prepared: Prepared) -> NoReturn:
    """Under torchrun, do all that the first process does, but write to a scratch folder."""
    if prepared.estimator.join_processes(False):
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, CHECKPOINT).symlink_to(prepared.folder.resolve() / CHECKPOINT)
            prepared.folder = Path(scratch)
            _fit_and_score(prepared)
    prepared.estimator.leave_processes()
    raise SystemExit


def _environment(job: Job) -> dict[str, Any]:
    return {
        "lmresearch": lmresearch.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "device": "cpu",
        "device_name": cpu_name(),
        "threads": thread_count(),
        "why_cpu": f"model={job['model'].name} does not use a GPU",
    }


def _device_line(environment: Mapping[str, Any]) -> str:
    details = [environment["device_name"], environment.get("precision")]
    if (processes := environment.get("processes", 1)) > 1:
        details.append(f"{processes} processes")
    if environment["device"] != "cpu":
        return f"Device: GPU ({', '.join(filter(None, details))})"
    details.append(f"{environment['threads']} thread{'s' * (environment['threads'] > 1)}")
    return f"Device: CPU ({', '.join(filter(None, details))}), since {environment['why_cpu']}."


def _mention_older_code(prepared: Prepared) -> None:
    prefix = folder_prefix(prepared.estimator.job)
    for other in prepared.folder.parent.glob(f"{prefix}-*/{RESULT}"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            result = json.loads(other.read_bytes())
            same = result["identity"]["settings"] == prepared.result_fields["identity"]["settings"]
            if same and result["status"] != "finished":
                note(
                    "Note: the code has changed since an unfinished run with these settings. "
                    f"To go on with that one: lmresearch resume {other.parent}"
                )
