"""`data=text`: the user's own files."""

from dataclasses import dataclass
from pathlib import Path

from lmresearch.corpus.reading import (
    COMPRESSED,
    JSON_LINES,
    find_files,
    read_text,
    tidied,
    untouched,
)
from lmresearch.corpus.source import Corpus, Source, split
from lmresearch.corpus.text import Text
from lmresearch.support.console import note
from lmresearch.support.errors import UserError

PART_NAMES = {"train": "train", "test": "test"} | dict.fromkeys(
    ["valid", "validation", "val", "dev"], "valid"
)


@dataclass(kw_only=True)
class UserText(Source):
    path: str | None = None
    valid_path: str | None = None
    test_path: str | None = None
    field: str | None = None
    encoding: str = "utf-8"
    tidy: bool = True

    def read(self) -> Corpus:
        if not self.path:
            raise UserError("data=text needs your text: data.path=FILE")
        files = find_files(self.path, "data.path")
        held_out = {}
        if parts := _named_parts(files):
            for file in sorted({*files}.difference(*parts.values())):
                note(f"Note: {file} is not named train, valid or test, so it is left out.")
            files = parts.pop("train")
            held_out = parts
        for part, path in ("valid", self.valid_path), ("test", self.test_path):
            if path:
                held_out[part] = find_files(path, f"data.{part}_path")
        if "valid" in held_out and held_out["valid"] == held_out.get("test"):
            note("Note: the test text is the validation text, so its score is not independent.")
        # A held-out file that lies in the training folder is not trained on.
        excluded = {file.resolve() for part in held_out.values() for file in part}
        if not (files := [file for file in files if file.resolve() not in excluded]):
            raise UserError(f"{self.path} is also given as held-out text. Use separate files.")
        texts = {part: self._read(paths) for part, paths in held_out.items()}
        return split(self._read(files), self.path, **texts)

    def _read(self, files: list[Path]) -> Text:
        return read_text(
            files, tidied if self.tidy else untouched, self.encoding, self.field, "data.encoding="
        )


def _named_parts(files: list[Path]) -> dict[str, list[Path]]:
    """The files called `train.txt`, `valid.txt.xz` and so on, where the text comes split."""
    parts: dict[str, list[Path]] = {}
    for file in files:
        plain = Path((file.stem if file.suffix.lower() in COMPRESSED else file.name).lower())
        name = plain.stem.rstrip("0123456789_-")
        if plain.suffix in {".txt", *JSON_LINES} and (part := PART_NAMES.get(name)):
            parts.setdefault(part, []).append(file)
    return parts if "train" in parts and len(parts) > 1 else {}
