"""The name of a run's folder, which is also its name in TensorBoard."""

import json
import re
from pathlib import Path

lazy from filelock import FileLock

from lmresearch.support.files import cache_folder
from lmresearch.support.job import FOLDERS_OR_NAMES, GROUPS, PATHS, Job

HASH_LENGTH = 10
SPEAK_FOR_THEMSELVES = *GROUPS, *PATHS, *FOLDERS_OR_NAMES  # other values get their key too
LONGEST_NAME, LONGEST_PART = 160, 80


def folder_of(job: Job, identity: str) -> Path:
    """Such as `ptb-word-lstm-width128-lr0.01-seed1-HASH`.

    The hash alone tells runs apart, so a run keeps its folder if its settings are typed otherwise.
    """
    parts = [re.sub(r"[^A-Za-z0-9_.-]+", "_", part)[:LONGEST_PART] for part in _typed(job)]
    while len(name := "-".join([folder_prefix(job), *parts])) > LONGEST_NAME and parts:
        parts.remove(max(parts, key=len))  # a swept number, or the seed, is seldom the longest
    return _existing(Path(job.output_dir).expanduser() / f"{name}-{identity[:HASH_LENGTH]}", job)


def folder_prefix(job: Job) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", job.title)


def typed_part(folder: Path, job: Job) -> str:
    """Of the name of this job's folder, what lies between the model and the hash."""
    return folder.resolve().name.removeprefix(folder_prefix(job))[1 : -HASH_LENGTH - 1]


def claim(folder: Path, job: Job) -> Path:
    """Make the folder, unless another job has just made one for the same run: then return that."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_folder() / "run-folders.lock"):
        (folder := _existing(folder, job)).mkdir(parents=True, exist_ok=True)
    return folder


def _existing(folder: Path, job: Job) -> Path:
    if folder.exists():
        return folder
    pattern = f"{folder_prefix(job)}-*{folder.name[-HASH_LENGTH:]}"
    return min(folder.parent.glob(pattern), default=folder)


def _typed(job: Job) -> list[str]:
    """The name, the experiment, and what the command line set. Choices come before numbers."""
    settings = job.shown_settings() | {"target_parameters": job.target_parameters, "seed": job.seed}
    keys = job.overridden - job.unused - {"data", "tokenizer", "model"}
    origin = None if job.origin == job["model"].name else job.origin
    label = None if job.name == job.title else job.name
    words, numbers = [label, origin, job.init_from and "child"], []
    for key in (key for key in settings if key in keys):
        name, value = key.rpartition(".")[2], settings[key]
        if (value and key in SPEAK_FOR_THEMSELVES) or value is True:
            words.append(name if value is True else str(value))
        else:
            shown = f"{value:g}" if isinstance(value, float) else json.dumps(value).strip('[]"')
            numbers.append(name + "_" * (not shown[:1].isdigit()) + shown)
    return [*filter(None, words), *numbers]
