"""Atomic writes, checksums, and the folders that lmresearch keeps outside a run."""

import hashlib
import json
import math
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs
from zlib_ng.zlib_ng import crc32
lazy import numpy as np
lazy import safetensors.numpy

LARGE_FILE_BYTES = 1 << 24
LAYOUT_VERSION = 1  # of each file of arrays. It is a part of the bytes of `tokenizer_sha256`
CHECKPOINT = "checkpoint.safetensors"


@contextmanager
def atomic(path: Path, sync: bool = False) -> Iterator[Path]:
    """Yield a draft to write, file or folder, which replaces `path` only once it is whole.

    With `sync`, a file reaches the disk first, so a power cut leaves the old one or the new one.
    """
    draft = path.parent.joinpath(f".{path.name}.{os.getpid()}.draft")
    try:
        yield draft
        if draft.is_dir():
            remove(path)
        elif sync:
            with draft.open("ab") as file:
                os.fsync(file)
        draft.replace(path)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def checksum(path: Path) -> int:
    """The CRC-32. A large file is read once, and again only after it changes or after a reboot."""
    stat = path.stat()
    if stat.st_size <= LARGE_FILE_BYTES:
        return _read_checksum(path)
    booted = round((time.time() - time.monotonic()) / 10)
    state = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, booted]
    memo = cache_folder() / "checksums" / f"{stat.st_dev}-{stat.st_ino}"
    with suppress(OSError, ValueError):
        if (known := json.loads(memo.read_text()))[:-1] == state:
            return known[-1]
    crc = _read_checksum(path)
    with suppress(OSError):  # opening a run needs no cache
        memo.parent.mkdir(parents=True, exist_ok=True)
        write_json(memo, [*state, crc])
    return crc


def _read_checksum(path: Path) -> int:
    crc, is_text = 0, path.suffix in (".json", ".yaml")  # whose line ends git may change
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            crc = crc32(chunk.replace(b"\r", b"") if is_text else chunk, crc)
    return crc


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write named NumPy arrays as safetensors, which unlike a pickle can hold no code."""
    with atomic(path) as draft:
        plain = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        draft.write_bytes(safetensors.numpy.save(plain, {"format_version": str(LAYOUT_VERSION)}))


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    return safetensors.numpy.load_file(path)


def digest(value: Any) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def strict_json(value: Any) -> Any:
    """Replace infinities and NaN, which JSON lacks, by None."""
    if isinstance(value, dict):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, value: Any, sync: bool = False) -> None:
    with atomic(path, sync) as draft:
        draft.write_text(json.dumps(strict_json(value), indent=2) + "\n")


def cache_folder() -> Path:
    return _folder("LMRESEARCH_CACHE", "cache")


def data_folder() -> Path:
    return _folder("LMRESEARCH_DATA", "data")


def _folder(variable: str, default: str) -> Path:
    chosen = os.environ.get(variable) or platformdirs.user_cache_path("lmresearch") / default
    return Path(chosen).expanduser()
