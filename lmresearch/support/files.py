"""Atomic writes, and the folders that lmresearch keeps outside a run."""

import json
import math
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

LARGE_ARRAY_BYTES = 1 << 24
FORMAT_VERSION = 1  # of a run's folder and of each file in it
CHECKPOINT = "checkpoint.safetensors"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft to write, file or folder, which replaces `path` only once it is whole."""
    draft = path.parent.joinpath(f".{path.name}.{os.getpid()}.draft")
    try:
        yield draft
        if draft.is_dir():
            remove(path)
        draft.replace(path)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def checksum(path: Path) -> int:
    """The CRC-32. A large `.npy` file is mapped and never read whole, so its size stands in."""
    if path.suffix == ".npy" and path.stat().st_size > LARGE_ARRAY_BYTES:
        return path.stat().st_size
    crc, is_text = 0, path.suffix in (".json", ".yaml")  # whose line ends git may change
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            crc = zlib.crc32(chunk.replace(b"\r", b"") if is_text else chunk, crc)
    return crc


def strict_json(value: Any) -> Any:
    """Replace infinities and NaN, which JSON lacks, by None."""
    if isinstance(value, dict):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(strict_json(value), indent=2) + "\n")


def cache_folder() -> Path:
    return _folder("LMRESEARCH_CACHE", "cache")


def data_folder() -> Path:
    return _folder("LMRESEARCH_DATA", "data")


def _folder(variable: str, default: str) -> Path:
    chosen = os.environ.get(variable) or platformdirs.user_cache_path("lmresearch") / default
    return Path(chosen).expanduser()
