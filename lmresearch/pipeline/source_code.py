"""The source files that a job's classes import, directly or not, and a hash of their syntax."""

import ast
import inspect
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lmresearch.support.files import atomic, cache_folder, digest, write_json

PACKAGE = Path(__file__).resolve().parents[1]
DOCUMENTED = ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef
NOT_HASHED = {"torch", *sys.stdlib_module_names}


class Module(NamedTuple):
    source: str
    syntax: str  # a hash, without comments and docstrings; empty if it only re-exports names
    imports: list[tuple[int, str, str, str]]  # the level, the module, the name, and its alias


def code_hash(classes: Iterable[type]) -> str:
    return digest(
        sorted({module.syntax for c in classes for module in _modules(c).values()} - {""})
    )


def copy_user_source(classes: Iterable[type], folder: Path) -> None:
    """Write the user's own files as they were imported. They are for reading, and never loaded."""
    for name, module in {**_modules(kind) for kind in classes}.items():
        if module.source:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with atomic(folder / name) as draft:
                draft.write_text(module.source, "utf-8")


@cache  # so that an edit during a sweep is not credited to the code in memory
def _modules(kind: type) -> dict[str, Module]:
    """By their paths below the folder that they come from. Only a user's keep their text."""
    found: dict[str, Module] = {}
    for base in kind.__mro__:
        top = base.__module__.partition(".")[0]
        if top in NOT_HASHED:
            continue
        if not (file := getattr(inspect.getmodule(base), "__file__", None)):  # as in a notebook
            codes = (f.__code__ for f in vars(base).values() if inspect.isfunction(f))
            syntax = digest(repr([(code.co_code, code.co_consts, code.co_names) for code in codes]))
            found[base.__qualname__] = Module("", syntax, [])
            continue
        start = Path(file).resolve()
        root = start.parents[base.__module__.count(".") + (start.stem == "__init__")]
        is_installed = root.name in ("site-packages", "dist-packages")
        waiting = [start]
        while waiting:
            is_ours = (path := waiting.pop()).is_relative_to(PACKAGE)
            name = path.relative_to(PACKAGE.parent if is_ours else root).as_posix()
            if name in found or (
                is_installed and not is_ours and Path(name).parts[0] != top and path != start
            ):
                continue
            module = _read(path)
            found[name] = module._replace(source="") if is_ours or is_installed else module
            for level, imported, member, _ in module.imports:
                waiting += _files(path, root, level, imported, member)
    return found


def _files(importer: Path, root: Path, level: int, module: str, member: str) -> Iterator[Path]:
    """The files, of ours or below `root`, whose code `from module import member` can use."""
    parts = [*filter(None, module.split("."))]
    place = importer.parents[level - 1] if level else root
    if not level and parts[0] == PACKAGE.name:
        place, parts = PACKAGE, parts[1:]
    if not place.is_relative_to(root) and not place.is_relative_to(PACKAGE):
        return
    for part in parts:
        place /= part
        if (file := place / "__init__.py").is_file() and _read(file).syntax:
            yield file
    if (file := place.with_suffix(".py")).is_file():
        yield file
    elif member and (place / f"{member}.py").is_file():
        yield place / f"{member}.py"
    elif member and (place / member).is_dir() and member != "*":
        yield from _files(place / "__init__.py", root, 1, member, "")
    elif (file := place / "__init__.py").is_file():
        package = _read(file)
        origins = [entry for entry in package.imports if entry[3] == member]
        if package.syntax or not origins:
            yield file
        for level, module, name, _ in () if package.syntax else origins:
            yield from _files(file, root, level, module, name)


def _read(path: Path) -> Module:
    return _read_ours(path) if path.is_relative_to(PACKAGE) else _parsed(path)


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


_read_ours = cache(_parsed)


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
    code = [node for node in tree.body if not isinstance(node, ast.ImportFrom)]
    only_exports = len(code) < 2 and all(ast.unparse(node).startswith("__all__") for node in code)
    return Module(source, "" if only_exports else digest(ast.unparse(tree)), imports)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, without the expressions, which are most of a tree."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)
