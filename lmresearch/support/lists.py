"""Two small operations on lists."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any


def listed(values: Any) -> list[Any]:
    """One name or path stands for a list of it."""
    return [values] if isinstance(values, str | os.PathLike) else [*values]


def grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """The items of each key, in the order in which the keys first occur."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return [*groups.values()]
