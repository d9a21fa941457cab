"""Which files are training, validation and test text, by the names that Hugging Face documents."""

import re
from collections import defaultdict
from pathlib import PurePath

from lmresearch.corpus.decoding import COMPRESSED
from lmresearch.corpus.finding import InputFile, Skipped
from lmresearch.support.errors import UserError

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
BETWEEN_WORDS = re.compile(r"[-._ 0-9]+")
EXACT_NAME = re.compile(r"(train|valid|validation|val|dev|test)[-_0-9]*\.(txt|jsonl|ndjson)")
METADATA = re.compile(
    r"(readme|licen[cs]e|citation)(\.\w+)?|(dataset_infos?|dataset_dict|state|config)\.json"
)
FILE_TYPES = {".txt", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet"}

Layout = dict[str, list[InputFile]]


def exact_layout(files: list[InputFile], skipped: Skipped) -> Layout:
    """Only files that are called `train.txt`, `valid.txt.xz` and so on make splits."""
    layout: Layout = defaultdict(list)
    for file in files:
        found = EXACT_NAME.fullmatch(_uncompressed(file.name).name)
        layout[SPLIT_NAMES[found[1]] if found else ""].append(file)
    others = layout.pop("", [])
    return (
        _without(others, layout, skipped)
        if "train" in layout and len(layout) > 1
        else {"train": files}
    )


def detected_layout(
    files: list[InputFile], skipped: Skipped, folder: str, has_held_out: bool
) -> Layout:
    """With no splits among the names, all files are under "train".

    `has_held_out` says that some of the folder's files were named as held-out text already.
    """

    def ambiguous(reason: str) -> UserError:
        return UserError(
            f"The splits in {folder} are ambiguous: {reason}. Name them with data.path, "
            "data.valid_path and data.test_path, or add data.detect=false for one text."
        )

    if len(files) == 1:
        return {"train": files}
    splits = {file.name: _splits_named(file.name) for file in files}
    layout: Layout = defaultdict(list)
    for file in files:
        layout["+".join(sorted(splits[file.name]))].append(file)
    others = layout.pop("", [])
    metadata = [file for file in others if METADATA.fullmatch(file.name.name.lower())]
    texts, named = [f for f in others if f not in metadata], [*group for group in layout.values()]
    is_dataset = any(map(_is_only_a_split_name, named)) or len(named) > len(texts) / 3
    if not is_dataset:  # such as "blood test.md" among many notes
        return {"train": files}
    if mixed := [group[0].name for key, group in layout.items() if "+" in key]:
        raise ambiguous(f"{mixed[0]} names two")
    if "train" not in layout:
        raise ambiguous(f"{named[0].name} is held-out text, but no file is named train")
    for group in layout.values():
        if clash := _two_versions(group):
            raise ambiguous(f"both {clash[0].name} and {clash[1].name} could be meant")
    if len(layout) == 1 and not has_held_out:
        return _without(metadata, {"train": [f for f in files if f not in metadata]}, skipped)
    if sum(file.size for file in texts) > sum(file.size for file in layout["train"]):
        raise ambiguous(f"much of the text, such as {texts[0].name}, belongs to none")
    return _without(others, layout, skipped)


def _without(others: list[InputFile], layout: Layout, skipped: Skipped) -> Layout:
    if others:
        skipped["not named train, valid or test"] = [str(file.name) for file in others]
    return dict(layout)


def _uncompressed(name: PurePath) -> PurePath:
    name = PurePath(str(name).lower())
    return name.with_suffix("") if name.suffix in COMPRESSED else name


def _splits_in(part: str) -> set[str]:
    return {SPLIT_NAMES[word] for word in BETWEEN_WORDS.split(part.lower()) if word in SPLIT_NAMES}


def _splits_named(name: PurePath) -> set[str]:
    """A folder's name comes before a file's, unless it names several, as in `train_test/`."""
    each = [*map(_splits_in, name.parts)]
    return next((splits for splits in each if len(splits) == 1), each[-1])


def _is_only_a_split_name(file: InputFile) -> bool:
    """As in `test/a.txt`, `test-00001-of-00002.csv` and `wiki.test.tokens`."""
    words = (
        re.sub(r"[-_0-9]+(of[-_0-9]+)?$", "", w)
        for w in re.split(r"[./]", file.name.as_posix().lower())
    )
    return any(word in SPLIT_NAMES for word in words)


def _two_versions(group: list[InputFile]) -> tuple[InputFile, InputFile] | None:
    """One split in two file formats, or in the folders of two datasets."""
    stems: dict[PurePath, InputFile] = {}
    homes: dict[tuple[str, ...], InputFile] = {}
    for file in group:
        name = _uncompressed(file.name)
        stem = name.with_suffix("") if name.suffix in FILE_TYPES else name
        if (other := stems.setdefault(stem, file)) is not file:
            return other, file
        depth = next(i for i, part in enumerate(name.parts) if len(_splits_in(part)) == 1)
        homes.setdefault(name.parts[:depth], file)
    first, *more = homes.values()
    return (first, more[0]) if more else None
