"""Hashes that decide whether two runs are the same."""

import ast
import hashlib
import inspect
import json
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from lmresearch.runs.options import Option
from lmresearch.support.files import atomic, cache_folder

PACKAGE = Path(__file__).resolve().parents[1]
NOT_THEIRS = "lmresearch", "torch", "builtins", "abc", "typing"

# The code that computes a result, by stage.
TOKENIZING = (
    *("support/str*.py", "support/kernels.py", "corpus/*.py", "tokenizers/*.py"),
    *("evaluation/residual.py", "runs/token_cache.py"),
)
COUNTING = (*TOKENIZING, "models/*.py", "models/ngram/*.py", "evaluation/*.py", "runs/recipes.py")
TRAINING = (*COUNTING, "models/neural/*.py", "training/*.py", "runs/neural_recipe.py")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def code_hash(patterns: tuple[str, ...], options: Iterable[Option]) -> str:
    """Of our files that match, and of those behind the user's own classes."""
    kinds = (kind for o in options if not o.is_ours for kind in o.find_class().__mro__)
    theirs = (k for k in kinds if k.__module__.partition(".")[0] not in NOT_THEIRS)
    sources = {source for kind in theirs for source in _sources(kind)}
    return digest([_our_hash(patterns), *sorted(_syntax_hash([source]) for source in sources)])


@cache
def _sources(kind: type) -> list[str]:
    """Its module, and the modules beside that one which it imports, directly or not.

    They are read once, so that an edit during a sweep is not credited to the code in memory.
    """
    if not (file := getattr(inspect.getmodule(kind), "__file__", None)):  # as in a notebook
        codes = (f.__code__ for f in vars(kind).values() if inspect.isfunction(f))
        return [repr([(code.co_code, code.co_consts, code.co_names) for code in codes])]
    path, top = Path(file), kind.__module__.partition(".")[0]
    root = path.parents[kind.__module__.count(".") + (path.stem == "__init__")]
    within = root / top if root.name in ("site-packages", "dist-packages") else root
    sources, waiting = {}, [path]
    while waiting:
        if (path := waiting.pop()) not in sources and not path.is_relative_to(PACKAGE):
            sources[path] = path.read_text("utf-8-sig", "replace")
            found = _imported_files(path, sources[path], root)
            waiting += [other for other in found if other.is_relative_to(within)]
    return [*sources.values()]


def _imported_files(path: Path, source: str, root: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                place = path.parents[level - 1] if level else root
                for part in filter(None, f"{module}.{alias.name}".split(".")):
                    place /= part
                    yield from filter(
                        Path.is_file, [place.with_suffix(".py"), place / "__init__.py"]
                    )


@cache
def _our_hash(patterns: tuple[str, ...]) -> str:
    files = sorted({file for pattern in patterns for file in PACKAGE.glob(pattern)})
    return _syntax_hash([file.read_text("utf-8") for file in files])


def _syntax_hash(sources: list[str]) -> str:
    """Parsing takes longer than a small job, so its outcome is cached by the sources' content."""
    memo = cache_folder() / "code" / digest(sources)
    if memo.exists() and len(known := memo.read_text("latin-1")) == 64:
        return known
    known = digest([_without_prose(source) for source in sources])
    memo.parent.mkdir(parents=True, exist_ok=True)
    with atomic(memo) as draft:
        draft.write_text(known)
    return known


def _without_prose(source: str) -> str:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return source
    for node in ast.walk(tree):
        documented = ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef
        if isinstance(node, documented) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree)
