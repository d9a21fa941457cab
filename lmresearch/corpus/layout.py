"""Which files are training, validation and test text, by the names that Hugging Face documents."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from itertools import takewhile
from pathlib import PurePath

from lmresearch.corpus.decoding import COMPRESSED
from lmresearch.corpus.finding import FORMATS, InputFile, Skipped
from lmresearch.support.errors import UserError

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
BETWEEN_WORDS = re.compile(r"[-._ 0-9]+")
EXACT_NAME = re.compile(r"(train|valid|validation|val|dev|test)[-_0-9]*\.(txt|jsonl|ndjson)")
METADATA = re.compile(
    r"(readme|licen[cs]e|citation|sample_submission)(\.\w+)?"
    r"|(dataset_infos?|dataset_dict|state|config)\.json"
)
NOTES = ".md", ".org", ".rst"
# A letter, a hash or a number.
SHARD_NAME = re.compile(r"[-_]([a-z]|[0-9a-f]{8,})(?=\.)|[-_.]?\d+$")
SHARD_NUMBER = re.compile(r"[-_0-9]+(of[-_0-9]+)?$")

Layout = dict[str, list[InputFile]]


class Ambiguous(UserError):
    """The files have the names of splits, but which to take is not clear."""


def without_splits(files: list[InputFile], skipped: Skipped, folder: str) -> list[InputFile]:
    """The files of one text to score."""
    with suppress(Ambiguous):
        if len(layout := detected_layout(files, skipped, folder, has_held_out=False)) == 1:
            return layout["train"]
    if len({frozenset(_splits_named(file.name)) for file in files}) == 1:  # such as test shards
        return files
    raise UserError(f"{folder} holds several splits. Name the files of one, or give a glob.")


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
        return Ambiguous(
            f"The splits in {folder} are ambiguous: {reason}. Give data.path, data.valid_path and "
            "data.test_path, each a file or a glob. If it has no splits, add data.detect=false."
        )

    metadata = [file for file in files if METADATA.fullmatch(file.name.name.lower())]
    texts = [file for file in files if not METADATA.fullmatch(file.name.name.lower())]
    # A folder that holds all the text tells nothing, even if it is called training_data.
    shared = len(PurePath(os.path.commonpath([f.name.parent for f in texts or files])).parts)
    names = {file.name: _uncompressed(PurePath(*file.name.parts[shared:])) for file in texts}
    layout: Layout = defaultdict(list)
    for file in texts:
        layout["+".join(sorted(_splits_named(names[file.name])))].append(file)
    unnamed = layout.pop("", [])
    named = [names[file.name] for group in layout.values() for file in group]

    if len(texts) == 1 or not _are_splits(named, len(unnamed), "train" in layout):
        # Among notes of its own kind, a README is one more.
        kinds = {file.name.suffix for file in texts}
        others = [
            file
            for file in metadata
            if texts and (file.name.suffix not in kinds or file.format == ".json")
        ]
        left_out = {file.name for file in others}
        return _without(others, {"train": [f for f in files if f.name not in left_out]}, skipped)
    if mixed := [group[0].name for key, group in layout.items() if "+" in key]:
        raise ambiguous(f"{mixed[0]} names two")
    if "train" not in layout:
        raise ambiguous(f"{named[0]} is held-out text, but no file is named train")
    if len(layout) == 1 and not has_held_out:
        return _without(metadata, {"train": texts}, skipped)
    if len(layout) > 1:  # training files alone are what the user chose, in whatever forms
        for group in layout.values():
            if clash := _two_versions([(names[file.name], file) for file in group]):
                raise ambiguous(f"both {clash[0].name} and {clash[1].name} could be meant")
    if sum(file.size for file in unnamed) > sum(file.size for file in layout["train"]):
        raise ambiguous(f"much of the text, such as {unnamed[0].name}, belongs to none")
    return _without(metadata + unnamed, layout, skipped)


def _are_splits(named: list[PurePath], others: int, has_train: bool) -> bool:
    """Whether names with a split's word make a dataset, unlike "Blood test.md" among notes."""
    if others and not has_train and all(name.suffix in NOTES for name in named):
        return False
    if any(map(_is_only_a_split_name, named)):
        return True
    are_titles = all(" " in name.name or name.suffix in NOTES for name in named)
    return len(named) > others / 3 and not (others and are_titles)


def _without(others: list[InputFile], layout: Layout, skipped: Skipped) -> Layout:
    if others:
        skipped["no part of any split"] = [str(file.name) for file in others]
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


def _is_only_a_split_name(name: PurePath) -> bool:
    """As in `test/a.txt`, `test-00001-of-00002.csv` and `wiki.test.tokens`."""
    words = re.split(r"[./]", name.as_posix())
    return any(SHARD_NUMBER.sub("", word) in SPLIT_NAMES for word in words)


def _two_versions(group: list[tuple[PurePath, InputFile]]) -> tuple[InputFile, InputFile] | None:
    """Two files of one split that are not shards of one text, but forms of it or other datasets."""
    first_name, first = group[0]
    stems: dict[PurePath, InputFile] = {}

    def folder(name: PurePath) -> tuple[str, ...]:
        return (*takewhile(lambda part: len(_splits_in(part)) != 1, name.parts),)

    def words(name: PurePath) -> list[str]:
        return BETWEEN_WORDS.split(SHARD_NAME.sub("", name.name))

    first_folder, first_words = folder(first_name), words(first_name)
    for name, file in group:
        stem = name.with_suffix("") if name.suffix in FORMATS else name
        if stems.setdefault(stem, file) is not file:
            return stems[stem], file
        if folder(name) != first_folder:
            return first, file
        # As with train_text.txt and train_labels.txt, or train.en and train.de.
        is_named_itself = len(first_folder) == len(name.parts) - 1 == len(first_name.parts) - 1
        if is_named_itself and words(name) != first_words:
            return first, file
    return None
