"""Writing what a run exports."""

from collections.abc import Buffer, Iterable, Mapping
from pathlib import Path
from typing import Any

lazy from xopen import xopen

from lmresearch.corpus import Text
from lmresearch.corpus.decoding import COMPRESSED
from lmresearch.corpus.finding import EXPORT_MARK
from lmresearch.support.errors import UserError
from lmresearch.support.files import atomic


def write_file(parts: Iterable[Buffer], output: Path) -> None:
    """Compressed, if its name says so."""
    output.parent.mkdir(parents=True, exist_ok=True)
    compression: Any = output.suffix[1:] if output.suffix in COMPRESSED else None
    with atomic(output) as draft, xopen(draft, "wb", threads=0, format=compression) as file:
        for part in parts:
            file.write(part)


def write_splits(texts: Mapping[str, Text], folder: Path) -> None:
    """As `train.txt` and so on, in a folder that is then never taken for more of a corpus."""
    if folder.exists() and not (folder / EXPORT_MARK).exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty, so it is not overwritten. Name another --output.")
    write_file([], folder / EXPORT_MARK)
    for split, text in texts.items():
        write_file((block.data.data for block in text.blocks()), folder / f"{split}.txt")
