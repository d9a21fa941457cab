"""One chosen option of a config group: a class, and settings checked against its signature."""

import importlib
import inspect
import os
import sys
import typing
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import msgspec

from lmresearch.support.errors import UserError

SUPPLIED = {"model": {"vocab_size", "eos"}}  # arguments that are not the user's to set


@dataclass(frozen=True)
class Option:
    group: str
    name: str
    target: str  # module.Class
    settings: dict[str, Any]

    @property
    def module(self) -> str:
        return self.target.rpartition(".")[0]

    @property
    def is_ours(self) -> bool:
        return self.module.partition(".")[0] == "lmresearch"

    def require_trusted(self, trust: Sequence[str]) -> None:
        if not self.is_ours and self.module not in trust:
            raise UserError(
                f"This run's {self.group} is defined in the module {self.module}, which it would "
                f"import. If you trust that code, name it: --trust {self.module}"
            )

    def find_class(self) -> type:
        if not self.is_ours and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        try:
            found = getattr(importlib.import_module(self.module), self.target.rpartition(".")[2])
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise UserError(f"Cannot import {self.target} for {self.group}: {error}") from error
        if not isinstance(found, type):
            raise UserError(f"{self.group}._target_ must name a class, and {self.target} is none.")
        return found

    def parameters(self) -> dict[str, tuple[Any, Any]]:
        """The annotation and the default of each setting that the class reads."""
        supplied = SUPPLIED.get(self.group, ())
        return {k: v for k, v in _parameters(self.find_class()).items() if k not in supplied}

    def arguments(self) -> dict[str, Any]:
        """Every setting, as the type that its annotation asks for."""
        arguments = {}
        for key, (annotation, default) in self.parameters().items():
            value = self.settings.get(key, default)
            if value is inspect.Parameter.empty:
                raise UserError(f"{self.group}={self.name} needs {self.group}.{key}=VALUE")
            try:
                arguments[key] = msgspec.convert(value, annotation)
            except msgspec.ValidationError as error:
                wanted = str(error).replace("`", "")
                if wanted.startswith("Invalid enum"):
                    wanted = "Expected " + " or ".join(_alternatives(annotation))
                raise UserError(f"{self.group}.{key}={value} is not valid. {wanted}.") from None
        return arguments

    def checked(self) -> Option:
        """With exactly the settings that the class reads, each in one canonical form."""
        return replace(self, settings=msgspec.json.decode(msgspec.json.encode(self.arguments())))

    def changed(self, **settings: Any) -> Option:
        return replace(self, settings=self.settings | settings)

    def build(self, base: type | tuple[type, ...], **supplied: Any) -> Any:
        if not issubclass(found := self.find_class(), base):
            raise UserError(f"{self.target} is not a class that {self.group} can name.")
        return found(**self.arguments(), **supplied)


@cache
def _parameters(kind: Any) -> dict[str, tuple[Any, Any]]:
    hints = typing.get_type_hints(kind.__init__, include_extras=True)
    return {
        name: (hints.get(name, Any), parameter.default)
        for name, parameter in inspect.signature(kind).parameters.items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def _alternatives(annotation: Any) -> list[str]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return [*map(str, arguments)]
    if origin is typing.Annotated:
        return _alternatives(arguments[0])
    if origin in (list, tuple):
        return ["a list"]
    if arguments:
        return [name for argument in arguments for name in _alternatives(argument)]
    return ["null" if annotation is type(None) else "a number"]
