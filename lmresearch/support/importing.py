"""Importing a user's module from their own folders, without leaving those on `sys.path`."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from types import ModuleType

_imported_from: dict[str, tuple[str, ...]] = {}  # the folders that each user's module came from


@contextmanager
def importable(folders: tuple[str, ...]) -> Iterator[None]:
    added = [folder for folder in folders if folder not in sys.path]
    sys.path += added
    try:
        yield
    finally:
        sys.path[:] = [folder for folder in sys.path if folder not in added]


def import_from(module: str, folders: tuple[str, ...]) -> ModuleType:
    """A module that an earlier job took from other folders gives way to its namesake in these."""

    def is_here(name: str) -> bool:
        return bool(PathFinder.find_spec(name.partition(".")[0], folders))

    for name in [name for name, old in _imported_from.items() if old != folders and is_here(name)]:
        sys.modules.pop(name, None)
        del _imported_from[name]
    known = {*sys.modules}
    try:
        with importable(folders):
            return importlib.import_module(module)
    finally:
        added = filter(is_here, sys.modules.keys() - known)
        _imported_from.update(dict.fromkeys(added, folders))
