"""Hashes that decide whether two runs are the same."""

import ast
import hashlib
import inspect
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from lmresearch.runs.options import Option
from lmresearch.support.files import atomic, cache_folder

PACKAGE = Path(__file__).resolve().parents[1]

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
    """Of our files that match, and of those that define the user's own classes."""
    theirs = (kind for o in options if not o.is_ours for kind in o.find_class().__mro__)
    sources = {
        _source(kind)
        for kind in theirs
        if kind.__module__.partition(".")[0] not in ("lmresearch", "torch", "builtins", "abc")
    }
    return digest([_our_hash(patterns), *sorted(_syntax_hash([source]) for source in sources)])


@cache
def _source(kind: type) -> str:
    """Read once, so that an edit during a sweep is not credited to the code in memory."""
    try:
        return inspect.getsource(inspect.getmodule(kind) or kind)
    except (OSError, TypeError):  # in a notebook, only functions have a source
        functions = filter(inspect.isfunction, vars(kind).values())
        return "\n".join(
            repr((f.__code__.co_code, f.__code__.co_consts, f.__code__.co_names)) for f in functions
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
