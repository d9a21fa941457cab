"""A run's folder: the names in it, their checksums, and who may write to it."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
lazy import yaml
lazy from filelock import FileLock, Timeout

from lmresearch.config.stored import CONFIG
from lmresearch.runs.migrations import holds_size_for_checksum, migrated_result
from lmresearch.runs.result import FORMAT_VERSION, Result, outline
from lmresearch.support.console import note
from lmresearch.support.errors import Diverged, UserError, cause
from lmresearch.support.files import CHECKPOINT, atomic, checksum, remove, write_json
from lmresearch.support.job import Job
from lmresearch.support.machine import parallel_map

RESULT, BITS = "result.json", "bits.safetensors"
TOKENIZER, RESIDUAL = "tokenizer.safetensors", "residual.safetensors"
LEXICON, PROBE, SOURCE = "lexicon.safetensors", "probe.safetensors", "source"
PASSAGES = "passages.safetensors"
FITTED = TOKENIZER, RESIDUAL, LEXICON, PASSAGES  # what a run copies from the token cache
# Files that no number comes from, that change later, or that hold their own checksum.
UNCHECKED = re.compile(rf"{RESULT}$|(.*/)?(\.|{CHECKPOINT}$|events\.|projector|{SOURCE}/)")
DYING_SECONDS = 2  # for a killed process to let go of its lock
KILLED = "Its process was killed. The same command goes on from its last checkpoint."
DAMAGE = OSError, EOFError, ValueError, LookupError, TypeError, SafetensorError  # in reading them


def read_result(folder: Path) -> Result:
    try:
        result = json.loads((folder / RESULT).read_bytes())
        version, result["status"] = int(result["format_version"]), str(result["status"])
    except FileNotFoundError, NotADirectoryError:
        raise UserError(f"{folder} is not a run's folder: it has no {RESULT}.") from None
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise UserError(f"{folder / RESULT} is damaged ({error}).") from error
    if version > FORMAT_VERSION:
        raise UserError(f"{folder} has format version {version}. Upgrade lmresearch to open it.")
    return migrated_result(result)


def as_yaml(config: Mapping[str, Any]) -> str:
    return yaml.dump(json.loads(json.dumps(config)), Dumper=yaml.CSafeDumper, sort_keys=False)


def write_config(folder: Path, job: Job) -> None:
    with atomic(folder / CONFIG, sync=True) as draft:
        draft.write_text(as_yaml({"format_version": FORMAT_VERSION} | job.config()))


def checksums(folder: Path) -> dict[str, int]:
    """Of the files that a finished run's numbers come from."""
    files = (file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
    names = sorted(name for name in files if not UNCHECKED.match(name))
    return dict(zip(names, parallel_map(lambda name: checksum(folder / name), names), strict=True))


def require_unchanged(folder: Path, result: Result, wanted: Collection[str] | None = None) -> None:
    """Check the `wanted` files, or all of them. Raises a ValueError or an OSError."""
    for name, expected in dict(result.get("checksums", {})).items():
        is_inside = ".." not in name and not Path(name).is_absolute()
        if is_inside and (wanted is None or name in wanted):
            size = (folder / name).stat().st_size
            by_size = holds_size_for_checksum(result["format_version"], name, size)
            if expected != (size if by_size else checksum(folder / name)):
                raise ValueError(f"{name} has changed")


def is_finished(folder: Path) -> bool:
    """And none of its files has been damaged since."""
    try:
        require_unchanged(folder, result := read_result(folder))
    except (UserError, *DAMAGE):
        return False
    return result["status"] == "finished"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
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


@contextmanager
def writing(folder: Path, job: Job, known: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the fields of a result to fill in. However the block ends, the result says how."""
    fields: dict[str, Any] = {}
    was_finished = False
    with suppress(UserError):
        was_finished = read_result(folder)["status"] == "finished"

    def write(status: str, **more: Any) -> None:
        if status == "finished" or not was_finished:  # a damaged run keeps its scores until mended
            write_json(folder / RESULT, outline(job, status) | dict(known) | more, sync=True)

    write_config(folder, job)
    write("running")
    try:
        yield fields
    except KeyboardInterrupt, SystemExit:
        write("interrupted")
        raise
    except Exception as error:
        error.is_stored = True  # type: ignore[attr-defined]
        with suppress(OSError):
            write("diverged" if isinstance(error, Diverged) else "failed", error=cause(error))
        raise
    write("finished", **fields, checksums=checksums(folder))


def was_killed(folder: Path) -> bool:
    """Whether a run says that it is running, though no process is writing it."""
    with suppress(UserError, OSError):  # a Timeout is an OSError
        if read_result(folder)["status"] == "running":
            with FileLock(folder / ".lock", timeout=0):
                return read_result(folder)["status"] == "running"
    return False


def mark_failed(folder: Path, reason: str) -> bool:
    """For a run whose process died. Returns whether its result now says that it did not finish."""
    with suppress(UserError, OSError):
        if read_result(folder)["status"] == "running":
            with FileLock(folder / ".lock", timeout=DYING_SECONDS):
                if (result := read_result(folder))["status"] == "running":
                    write_json(folder / RESULT, result | {"status": "failed", "error": reason})
        return read_result(folder)["status"] not in ("running", "finished")
    return False


def amend(folder: Path, job: Job, fields: Mapping[str, Any]) -> None:
    """Change a finished run's config and result. It is whole at every moment in between."""
    result: dict[str, Any] = {**read_result(folder), **fields}
    others = {name: crc for name, crc in result.get("checksums", {}).items() if name != CONFIG}
    write_json(folder / RESULT, result | {"checksums": others}, sync=True)
    write_config(folder, job)
    every = others | {CONFIG: checksum(folder / CONFIG)}
    write_json(folder / RESULT, result | {"checksums": every}, sync=True)
