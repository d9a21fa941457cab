"""One job, from text to `result.json`."""

import json
import platform
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import yaml
from filelock import FileLock, Timeout

import lmresearch
from lmresearch.corpus import Corpus, Source
from lmresearch.evaluation.evaluator import HeldOut, overlap
from lmresearch.generation.sampling import glimpse
from lmresearch.runs.events import Events
from lmresearch.runs.identity import TOKENIZING, code_hash, digest
from lmresearch.runs.job import Job
from lmresearch.runs.recipes import recipe_class
from lmresearch.runs.result import (
    BITS,
    CONFIG,
    RESULT,
    checksums,
    is_finished,
    read_result,
)
from lmresearch.runs.run import Run
from lmresearch.runs.token_cache import Tokenized, save_arrays, tokenize
from lmresearch.support.console import note
from lmresearch.support.errors import Diverged, UserError
from lmresearch.support.files import CHECKPOINT, FORMAT_VERSION, atomic, remove, write_json
from lmresearch.support.machine import (
    cpu_name,
    keep_freed_memory,
    parallel_map,
    process_rank,
    thread_count,
)
from lmresearch.tokenizers import Tokenizer

SPLITS = "valid", "test"


def execute(job: Job) -> Run:
    """Train the job, resume it if it was cut short, or skip it if it is finished."""
    if job.general.dry_run:
        raise UserError("dry_run=true makes no run. Use it with lmresearch train.")
    return Execution(job).run()


class Execution:
    """Making one checks the settings, reads the text and settles the run's identity."""

    def __init__(self, job: Job, parent: dict[str, Any] | None = None) -> None:
        keep_freed_memory()
        self.recipe = recipe_class(job["model"])(job)
        self.tokenizer: Tokenizer = job["tokenizer"].build(Tokenizer)
        self.corpus: Corpus | None = job["data"].build(Source).load()
        self.recipe.adapt(self.corpus.train)
        texts = [*parallel_map(lambda text: text.sha256, vars(self.corpus).values())]
        self.fingerprint = self.tokenizer.fingerprint()

        seed = job.general.seed if self.recipe.is_seeded else None
        origin = parent and [parent["identity"], parent["step"]]
        settings = digest([job["data"].name, texts, self.fingerprint, self.recipe.hashed(), origin])
        code = code_hash(self.recipe.code, job.options.values())
        self.identity = {
            "run": digest([settings, code, seed]),
            "group": digest([settings, code]),  # the seeds of one configuration
            "settings": digest([settings, seed]),
            "code": code,
            "texts": digest(texts),
        }
        self.folder = run_folder(job, self.identity["run"])
        self.known: dict[str, Any] = {
            "identity": self.identity,
            "is_seeded": self.recipe.is_seeded,
            "parent": parent,
            "train_text": {"sha256": texts[0], "bytes": len(self.corpus.train)},
        }

    @property
    def job(self) -> Job:
        return self.recipe.job

    def plan(self) -> dict[str, Any]:
        data = self.tokenize()
        return {"vocab_size": data.tokenizer.vocab_size, **self.recipe.plan(data)}

    def run(self) -> Run:
        if process_rank():
            self._follow()
        if not self.folder.exists():
            self._mention_older_code()
        with exclusive(self.folder):
            finished = is_finished(self.folder)
            self.recipe.agree(not finished)
            if finished:
                note(f"Already finished: {self.folder}")
                stored = read_result(self.folder)
                labels = {key: value for key, value in self.job.general.labels.items() if value}
                if stored | labels != stored:
                    write_json(self.folder / RESULT, stored | labels)
            else:
                note(
                    f"{'Resuming' if (self.folder / RESULT).exists() else 'Starting'} {self.folder}"
                )
                self._record()
        return Run(self.folder, trust=[option.module for option in self.job.options.values()])

    def _follow(self) -> NoReturn:
        """Under torchrun, do all that the first process does, but write to a scratch folder."""
        if self.recipe.agree(False):
            with tempfile.TemporaryDirectory() as scratch, self.recipe.explaining():
                Path(scratch, CHECKPOINT).symlink_to(self.folder.resolve() / CHECKPOINT)
                self.folder = Path(scratch)
                self._train()
        raise SystemExit

    def _record(self) -> None:
        """Train, and leave a result that says how it went."""
        self._write("running")
        try:
            with self.recipe.explaining():
                fields = self._train()
        except KeyboardInterrupt, SystemExit:
            self._write("interrupted")
            raise
        except Exception as error:
            error.is_stored = True  # type: ignore[attr-defined]
            with suppress(OSError):
                self._write(
                    "diverged" if isinstance(error, Diverged) else "failed", error=cause(error)
                )
            raise
        self._write("finished", **fields)

    def _train(self) -> dict[str, Any]:
        assert self.corpus
        data, texts = self.tokenize(), [self.corpus.valid, self.corpus.test]
        held_out = [HeldOut.encode(text, data.tokenizer, data.residual) for text in texts]
        overlaps = overlap(self.corpus.train, texts)
        self.corpus = None  # the text may be most of our memory
        del texts
        data.copy_to(self.folder)
        self._write("running")

        events = partial(
            Events, self.folder, self.job.flat_settings() | {"seed": self.job.general.seed}
        )
        model, curves, step, fields, valid_bits = self.recipe.fit(
            data, held_out[0], self.folder, events
        )
        curves.log_text(step, "sample", glimpse(model, data.tokenizer))
        fields |= {"vocab_size": model.vocab_size, "parameters": model.parameters}
        fields["tokenizer_sha256"] = data.sha256
        arrays: dict[str, np.ndarray] = {}
        for split, text, known, shared in zip(
            SPLITS, held_out, (valid_bits, None), overlaps, strict=True
        ):
            score = text.score(model, known)
            curves.log(step, split, score.metrics)
            fields[split] = score.metrics | {"train_overlap": shared}
            arrays |= score.arrays(split)
        save_arrays(self.folder / BITS, arrays)
        return fields | model.describe()

    def tokenize(self) -> Tokenized:
        assert self.corpus
        option, text = self.job["tokenizer"], self.corpus.train
        inputs = [text.sha256, self.fingerprint, self.recipe.tokenizer_fingerprint()]
        key = digest([option.target, option.settings, inputs, code_hash(TOKENIZING, [option])])
        data = tokenize(
            self.tokenizer, lambda: self.recipe.fit_tokenizer(self.tokenizer, text), text, key
        )
        self.recipe.size(data)
        return data

    def _write(self, status: str, **fields: Any) -> None:
        with suppress(UserError):  # a damaged run keeps its scores until it is mended
            if status != "finished" and read_result(self.folder)["status"] == "finished":
                return
        environment = {
            "lmresearch": lmresearch.__version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "device": "cpu",
            "device_name": cpu_name(),
            "threads": thread_count(),
        }
        write_config(self.folder, self.job)
        if status == "finished":
            fields["checksums"] = checksums(self.folder)
        result = outline(self.job, status) | fields | self.known
        write_json(
            self.folder / RESULT, result | {"environment": environment | self.recipe.environment()}
        )

    def _mention_older_code(self) -> None:
        for other in self.folder.parent.glob(f"{self.folder.name.rpartition('-')[0]}-*/{RESULT}"):
            with suppress(OSError, ValueError, KeyError, TypeError):
                result = json.loads(other.read_bytes())
                same = result["identity"]["settings"] == self.identity["settings"]
                if same and result["status"] != "finished":
                    note(
                        "Note: the code has changed since an unfinished run with these settings. "
                        f"To go on with that one: lmresearch resume {other.parent}"
                    )


def run_folder(job: Job, identity: str) -> Path:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", job.title)
    return Path(job.general.output_dir).expanduser() / f"{name}-{identity[:10]}"


def outline(job: Job, status: str) -> dict[str, Any]:
    """The fields that a result has from the start."""
    return {
        "format_version": FORMAT_VERSION,
        "status": status,
        **job.general.labels,
        "name": job.general.name or job.title,
        **{group: job[group].name for group in ("data", "tokenizer", "model")},
        "seed": job.general.seed,
        **dict.fromkeys(["vocab_size", "parameters", "train_tokens", "train_seconds", *SPLITS]),
        "settings": job.flat_settings(),
    }


def write_config(folder: Path, job: Job) -> None:
    with atomic(folder / CONFIG) as draft:
        config = {"format_version": FORMAT_VERSION} | job.config()
        draft.write_text(yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False))


def cause(error: BaseException) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Wait until no other job is writing the folder, and clear up after one that was killed."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        note(f"Waiting for another job that is writing {folder}")
        lock.acquire()
    try:
        for abandoned in folder.glob(".*.draft"):
            remove(abandoned)
        yield
    finally:
        lock.release()
