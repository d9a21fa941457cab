"""No command's output replaces a file that a run is made of, or was made from."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import yaml

from lmresearch.config.stored import read_config
from lmresearch.corpus.finding import find_files, reason_to_skip
from lmresearch.runs.folder import DAMAGE, RESULT, read_result
from lmresearch.support.errors import UserError
from lmresearch.support.files import CHECKPOINT
from lmresearch.support.job import PATHS, Job


def refuse_overwriting(output: Path, runs: Iterable[Path], inputs: Iterable[str] = ()) -> None:
    """Raise if `output` is one of a run's own files, a text that a run read, or one of `inputs`.

    An input is a file, a folder or a glob.
    """
    if not output.exists():
        return
    own_files, texts = [], {(pattern, "utf-8") for pattern in inputs}
    for folder in runs:
        with suppress(UserError, yaml.YAMLError, *DAMAGE):
            names = RESULT, CHECKPOINT, *read_result(folder).get("checksums", ())
            own_files += [folder / name for name in names]
            settings = Job.of(read_config(folder)).flat_settings()
            encoding = settings.get("data.encoding", "utf-8")
            texts |= {(settings[key], encoding) for key in PATHS if settings.get(key)}
    is_own = any(_is_same(file, output) for file in own_files)
    if is_own or any(_is_read(output, *text) for text in texts):
        raise UserError(f"{output} is an input, so it is not overwritten. Name another --output.")


def _is_read(path: Path, pattern: str, encoding: str) -> bool:
    """Whether the reader takes this file for text. It skips our earlier outputs in a folder."""
    if _is_same(Path(pattern).expanduser(), path):
        return True
    with suppress(UserError):  # the text has moved
        for file in find_files(pattern, "", {}):
            if isinstance(file.path, Path) and _is_same(file.path, path):
                return not reason_to_skip(file, encoding, detect=True)
    return False


def _is_same(file: Path, other: Path) -> bool:
    return file.exists() and file.samefile(other)
