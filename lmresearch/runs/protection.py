"""No command's output replaces a file that a run is made of, or was made from."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath

import yaml

from lmresearch.config.stored import read_config
from lmresearch.corpus.finding import InputFile, find_files, reason_to_skip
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
    own_files, texts = [], set()
    for folder in runs:
        with suppress(UserError, yaml.YAMLError, *DAMAGE):
            names = RESULT, CHECKPOINT, *read_result(folder).get("checksums", ())
            own_files += [folder / name for name in names]
            settings = Job.of(read_config(folder)).flat_settings()
            reading = settings.get("data.encoding", "utf-8"), settings.get("data.detect", False)
            texts |= {(settings[key], *reading) for key in PATHS if settings.get(key)}
    is_own = any(_is_same(file, output) for file in own_files)
    is_input = any(_among(pattern, output) for pattern in inputs)
    if is_own or is_input or any(_is_read(output, *text) for text in texts):
        raise UserError(f"{output} is an input, so it is not overwritten. Name another --output.")


def _is_read(path: Path, pattern: str, encoding: str, detect: bool) -> bool:
    """Whether a run's reader takes this file for text. It may skip our outputs in a folder."""
    file = _among(pattern, path)
    return file is not None and not reason_to_skip(file, encoding, detect)


def _among(pattern: str, path: Path) -> InputFile | None:
    """The file at `path`, if `pattern` names it, be it an archive, or finds it."""
    if _is_same(Path(pattern).expanduser(), path):
        return InputFile(path, PurePath(path.name), path.stat().st_size, was_named=True)
    with suppress(UserError):  # the text has moved
        for file in find_files(pattern, "", {}):
            if isinstance(file.path, Path) and _is_same(file.path, path):
                return file
    return None


def _is_same(file: Path, other: Path) -> bool:
    return file.exists() and file.samefile(other)
