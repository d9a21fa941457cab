"""The source files that a job's classes import, directly or not, and a hash of their syntax."""

import ast
import inspect
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lmresearch.support.files import atomic, cache_folder, digest, write_json

PACKAGE = Path(__file__).resolve().parents[1]
DOCUMENTED = ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef
STANDARD = Path(ast.__file__).resolve().parent
NOT_HASHED = {"torch", *sys.stdlib_module_names}


class Module(NamedTuple):
    source: str
    syntax: str  # a hash, without comments and docstrings; empty for our lists of exports
    imports: list[tuple[int, str, str, str]]  # the level, the module, the name, and its alias


def code_hash(classes: Iterable[type]) -> str:
    return digest(
        sorted({module.syntax for c in classes for module in _modules(c).values()} - {""})
    )


def copy_user_source(classes: Iterable[type], folder: Path) -> None:
    """Write the user's own files as they were imported. They are for reading, and never loaded."""
    for path, module in {**_modules(kind) for kind in classes}.items():
        if path.is_relative_to(PACKAGE) or _is_installed(path):
            continue
        if roots := [root for root in _user_folders() if path.is_relative_to(root)]:
            copy = folder / path.relative_to(max(roots))
            copy.parent.mkdir(parents=True, exist_ok=True)
            with atomic(copy) as draft:
                draft.write_text(module.source, "utf-8")


def _is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & {*path.parts}) or path.is_relative_to(STANDARD)


def _user_folders() -> list[Path]:
    folders = (Path(folder).resolve() for folder in sys.path)
    return [folder for folder in folders if not _is_installed(folder)]


@cache  # so that an edit during a sweep is not credited to the code in memory
def _modules(kind: type) -> dict[Path, Module]:
    """Imports are followed in our package, the user's folders, and the class's own package."""
    found: dict[Path, Module] = {}
    for base in kind.__mro__:
        if (top := base.__module__.partition(".")[0]) in NOT_HASHED:
            continue
        if not (file := getattr(inspect.getmodule(base), "__file__", None)):  # as in a notebook
            codes = (f.__code__ for f in vars(base).values() if inspect.isfunction(f))
            syntax = digest(repr([(code.co_code, code.co_consts, code.co_names) for code in codes]))
            found[Path(base.__qualname__)] = Module("", syntax, [])
            continue
        waiting, theirs = [start := Path(file).resolve()], _user_folders()
        homes = {top: [start.parents[base.__module__.count(".") + (start.stem == "__init__")]]}
        homes[PACKAGE.name] = [PACKAGE.parent]
        while waiting:
            if (path := waiting.pop()) not in found:
                found[path] = _read(path)
                for level, module, member, _ in found[path].imports:
                    others = [] if path.is_relative_to(PACKAGE) else theirs
                    roots = homes.get(module.partition(".")[0], others)
                    for root in [path.parents[level - 1]] if level else roots:
                        waiting += _files(root, module, member)
    return found


@cache
def _our_files(module: str, member: str) -> list[Path]:
    return [*_files(PACKAGE, module, member)]


def _files(place: Path, module: str, member: str) -> Iterator[Path]:
    """The files below `place` whose code `from module import member` can use."""
    if place == PACKAGE.parent and module.startswith(f"{PACKAGE.name}."):
        yield from _our_files(module.partition(".")[2], member)
        return
    for part in filter(None, module.split(".")):
        place /= part
        if (file := place / "__init__.py").is_file() and _read(file).syntax:
            yield file
    if module and (file := place.with_suffix(".py")).is_file():
        yield file
    elif member and ((place / f"{member}.py").is_file() or (place / member).is_dir()):
        yield from _files(place, member, "")
    elif (file := place / "__init__.py").is_file():
        origins = [entry for entry in _read(file).imports if entry[3] == member]
        if _read(file).syntax or not origins:
            yield file
        else:  # one of ours that only re-exports: follow this name alone
            yield from _files(PACKAGE.parent, *origins[0][1:3])


def _read(path: Path) -> Module:
    return _read_ours(path) if path.is_relative_to(PACKAGE) else _parsed(path)


@cache
def _read_ours(path: Path) -> Module:
    module = _parsed(path)
    has_code = re.search(r"^(?!__all__)(def |class |try:|\w+ =)", module.source, re.M)
    return module if has_code or path.stem != "__init__" else module._replace(syntax="")


def _parsed(path: Path) -> Module:
    """Parsing takes longer than a small job, so its outcome is cached by the file's content."""
    source = path.read_text("utf-8-sig", "replace")
    memo = cache_folder() / "syntax" / digest([source, sys.version_info[:2]])
    with suppress(OSError, ValueError, TypeError):
        return Module(source, *json.loads(memo.read_bytes()))
    module = parse(source)
    memo.parent.mkdir(parents=True, exist_ok=True)
    write_json(memo, module[1:])
    return module


def parse(source: str) -> Module:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return Module(source, digest(source), [])
    imports = []
    for node in _statements(tree):
        if isinstance(node, ast.ImportFrom):
            imports += [
                (node.level, node.module or "", a.name, a.asname or a.name) for a in node.names
            ]
        elif isinstance(node, ast.Import):
            imports += [(0, alias.name, "", alias.asname or alias.name) for alias in node.names]
        elif isinstance(node, DOCUMENTED) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
    return Module(source, digest(ast.unparse(tree)), imports)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, without the expressions, which are most of a tree."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)
