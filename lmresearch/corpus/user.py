"""`data=text`: the user's own files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from lmresearch.corpus.finding import InputFile, Skipped, describe_skipped, some_of
from lmresearch.corpus.layout import Layout, detected_layout, exact_layout
from lmresearch.corpus.reader import Documents, Reader
from lmresearch.corpus.source import HELD_OUT, Corpus, Source
from lmresearch.corpus.splitting import spread, tail, with_training_text
from lmresearch.corpus.text import Text
from lmresearch.corpus.tidying import has_markers
from lmresearch.support.errors import UserError

TINY_BYTES = 1000


@dataclass(kw_only=True)
class UserText(Source):
    """`configs/data/text.yaml` says what each setting does. Format 1 runs take these defaults."""

    path: str | None = None
    valid_path: str | None = None
    test_path: str | None = None
    field: str | None = None
    encoding: str = "utf-8"
    tidy: bool = True
    markers: bool = False
    detect: bool = False
    split: Literal["spread", "tail", "none"] = "tail"

    def read(self) -> Corpus:
        if not self.path:
            raise UserError("data=text needs your text: data.path=FILE")
        reader = replace(Reader.of(vars(self)), setting="data.{}=")
        skipped: Skipped = {}
        layout = self._layout(reader, self.path, skipped)
        read = {split: reader.read(files, skipped) for split, files in layout.items()}
        whole, missing = read["train"], [split for split in HELD_OUT if split not in read]

        texts = {split: documents.text for split, documents in read.items()}
        if self.split == "none":
            texts |= dict.fromkeys(missing, whole.text)
        elif self.split == "tail":
            texts |= with_training_text(whole.text, tail(whole.text, missing, self.path))
        else:
            cuts = spread(whole.text, missing, self.path, whole.document_ends)
            texts |= with_training_text(whole.text, cuts)

        report = [_summary(s, texts[s], read.get(s, whole)) for s in ("train", *HELD_OUT)]
        report += describe_skipped(skipped)
        if not self.markers and has_markers(whole.text.read(0, 10_000).decode(errors="ignore")):
            report += [
                "Note: lines have <s> or </s> around them, which count as text. "
                "To read them as the markers of each line's start and end: data.markers=true"
            ]
        if missing and self.split != "none" and whole.text.size < TINY_BYTES:
            report += [
                "Note: this text is tiny. To train on all of it, add data.split=none, "
                "and to keep the words that it has only once, tokenizer.min_count=1."
            ]
        if "valid" in read and texts["valid"].sha256 == texts["test"].sha256:
            report += ["Note: the test text is the validation text, so it is not independent."]
        return Corpus(texts["train"], texts["valid"], texts["test"], report)

    def _layout(self, reader: Reader, path: str, skipped: Skipped) -> Layout:
        paths = {"valid": self.valid_path, "test": self.test_path}
        given = {s: reader.find(p, f"data.{s}_path", skipped) for s, p in paths.items() if p}
        held_out = {*map(_real_path, (*files for files in given.values()))}
        files = reader.find(path, "data.path", skipped)
        # A held-out file that lies in the training folder is not trained on.
        rest = [file for file in files if _real_path(file) not in held_out]
        if not rest:
            raise UserError(f"{path} is also given as held-out text. Use separate files.")
        if self.detect:
            layout = detected_layout(rest, skipped, path, has_held_out=len(rest) < len(files))
        else:
            layout = exact_layout(files, skipped)
            layout["train"] = [
                file for file in layout["train"] if _real_path(file) not in held_out
            ] or rest
        for split in sorted(layout.keys() & given.keys()):
            skipped[f"data.{split}_path is given"] = [str(file.name) for file in layout[split]]
        return layout | given


def _real_path(file: InputFile) -> Path:
    return Path(str(file.path)).resolve()


def _summary(split: str, text: Text, source: Documents) -> str:
    """A file or a document counts if any of it is in the text."""

    def touched(ends: np.ndarray) -> list[range]:
        starts, stops = np.array(text.spans).T
        firsts, lasts = ends.searchsorted(starts, "right"), ends.searchsorted(stops) + 1
        lasts = np.minimum(lasts, len(ends))
        return [*map(range, np.maximum(firsts, [0, *lasts[:-1]]), lasts, strict=True)]

    def counted(count: int, noun: str) -> str:
        return f"{count:,} {noun}{'s' * (count != 1)}"

    names = [source.names[i] for files in touched(source.file_ends) for i in files]
    documents = sum(map(len, touched(source.document_ends)))
    pieces = f" in {counted(len(text.spans), 'piece')}" * (text.size < source.text.size)
    return (
        f"{split}: {len(text):,} bytes{pieces}, from {counted(documents, 'document')} "
        f"in {counted(len(names), 'file')}: {some_of(names)}"
    )
