"""Corpora known by name. They are read byte for byte, so that counts match the papers."""

import hashlib
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal
lazy from pydoc_data.topics import topics

from filelock import FileLock
from msgspec import Meta
lazy import pooch

from lmresearch.corpus.source import Corpus, Source, split
from lmresearch.corpus.text import Text
from lmresearch.corpus.tidying import tidied
from lmresearch.support.console import progress_bar
from lmresearch.support.errors import UserError
from lmresearch.support.files import atomic, checksum, data_folder


@dataclass(kw_only=True)
class Pydocs(Source):
    """The language reference that ships with Python. Its topics quote each other at length."""

    def read(self) -> Corpus:
        passages = (p for name in sorted(topics) for p in tidied(topics[name]).split("\n\n"))
        unique: dict[str, str] = {}
        for passage in passages:
            unique.setdefault(" ".join(passage.split()), passage.strip("\n"))
        return split(Text("\n\n".join(filter(None, unique.values())).encode()), "pydocs")


@dataclass(frozen=True)
class Remote:
    url: str
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]  # of what is at the address
    member: str | None = None  # where that is a zip archive


@dataclass(kw_only=True)
class Download(Source):
    """`files` holds `input`, which is split, or `train` with one or both held-out parts."""

    folder: Annotated[str, Meta(pattern=r"^\w[\w-]*$")]
    files: dict[Literal["input", "train", "valid", "test"], Remote]
    pads_lines: bool = False  # a blank ends each line, so files to score keep theirs

    def read(self) -> Corpus:
        texts: dict[str, Text] = {
            part: self._text(part, remote) for part, remote in self.files.items()
        }
        train = texts.pop("input", None) or texts.pop("train")
        return split(train, self.folder, **texts)

    def _text(self, part: str, remote: Remote) -> Text:
        path = data_folder() / self.folder / f"{part}.txt"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.parent / ".lock"):
                if not path.exists():
                    _fetch(remote, path)
        if remote.member:
            intact = _matches_archive(path, remote)
        else:
            with path.open("rb") as file:
                intact = hashlib.file_digest(file, "sha256").hexdigest() == remote.sha256
        if not intact:
            raise UserError(
                f"{path} is not the published file: its checksum differs. Delete it to download "
                f"it again, or train on it as it is: data=text data.path={path.parent}"
            )
        return Text(path.open("rb"))


def _archive(remote: Remote, folder: Path) -> Path:
    return folder / f"{remote.sha256[:12]}.zip"


def _matches_archive(path: Path, remote: Remote) -> bool:
    """Only the archive has a published checksum; it holds a CRC of each member.

    Text that was put here without its archive cannot be checked.
    """
    if not _archive(remote, path.parent).exists():
        return True
    with zipfile.ZipFile(_archive(remote, path.parent)) as archive:
        return checksum(path) == archive.getinfo(str(remote.member)).CRC


def _fetch(remote: Remote, path: Path) -> None:
    log_level = pooch.get_logger().level
    pooch.get_logger().setLevel("WARNING")
    target = _archive(remote, path.parent) if remote.member else path
    try:
        with progress_bar(f"downloading {path.parent.name}/{path.name}") as update:
            downloader = pooch.HTTPDownloader(progressbar=_Progress(update), chunk_size=1 << 20)
            pooch.retrieve(remote.url, remote.sha256, target.name, target.parent, None, downloader)
    except (OSError, ValueError) as error:
        cause = "its checksum differs" if "SHA256" in str(error) else type(error).__name__
        raise UserError(
            f"Could not download {remote.url} ({cause}). Try again, save the text as {path}, "
            "or set LMRESEARCH_DATA to a folder that has it."
        ) from error
    finally:
        pooch.get_logger().setLevel(log_level)
    # A download starts as a private temporary file. Whoever may read its folder may read it.
    target.chmod(target.parent.stat().st_mode & 0o644)
    if remote.member:
        with zipfile.ZipFile(target) as archive, atomic(path) as draft, draft.open("wb") as file:
            shutil.copyfileobj(archive.open(remote.member), file)


@dataclass
class _Progress:
    """Our bar, behind the interface that pooch expects."""

    show: Callable[[float, str], None]
    total: int = 0
    done: int = 0

    def update(self, size: int) -> None:
        self.done += size
        self.show(min(1, self.done / self.total) if self.total else 0, f"{self.done / 1e6:.0f} MB")

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        self.reset()
