"""One chosen option of a config group: a class, and settings checked against its signature."""

import dataclasses
import inspect
import os
import pkgutil
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import msgspec

from lmresearch.support.errors import UserError
from lmresearch.support.importing import import_from

SUPPLIED = {"model": {"vocab_size", "eos"}, "head": {"body"}}  # not the user's to set


@dataclass(frozen=True)
class ComponentConfig:
    """For `model=lstm`: the group "model", the name "lstm", its class, and its settings."""

    group: str
    name: str
    target: str  # module.Class
    settings: Mapping[str, Any]
    folders: tuple[str, ...] = field(default=(), compare=False)  # where a user's module may be
    is_trusted: bool = field(default=True, compare=False)  # false in a stored run, unless named

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", frozendict(self.settings))

    @property
    def module(self) -> str:
        return self.target.rpartition(".")[0]

    @property
    def is_ours(self) -> bool:
        return self.module.partition(".")[0] == "lmresearch"

    def find(self) -> Any:
        """Import what `target` names. No other place imports a module that a config names."""
        if not (self.is_ours or self.is_trusted):
            raise UserError(
                f"This run's {self.group} is defined in the module {self.module}, which it would "
                f"import. If you trust that code, name it: --trust {self.module}"
            )
        name = self.target.rpartition(".")[2]
        try:
            if self.is_ours:
                return pkgutil.resolve_name(f"{self.module}:{name}")
            return getattr(
                import_from(self.module, (*dict.fromkeys([*self.folders, os.getcwd()]),)), name
            )
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise UserError(f"Cannot import {self.target} for {self.group}: {error}") from error

    def find_class(self) -> Any:
        if not isinstance(found := self.find(), type):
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

    def checked(self) -> ComponentConfig:
        """With exactly the settings that the class reads, each in one canonical form."""
        return replace(self, settings=msgspec.json.decode(msgspec.json.encode(self.arguments())))

    def changed(self, **settings: Any) -> ComponentConfig:
        return replace(self, settings={**self.settings, **settings})

    def build(self, base: type, **supplied: Any) -> Any:
        """An instance of the class, which must be a subclass of `base`."""
        if not issubclass(found := self.find_class(), base):
            raise UserError(f"{self.target} is not a class that {self.group} can name.")
        return found(**self.arguments(), **supplied)


@cache
def _parameters(kind: Any) -> dict[str, tuple[Any, Any]]:
    hints = typing.get_type_hints(kind.__init__, include_extras=True)
    declared = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    made = {f.name: f.default_factory() for f in declared if callable(f.default_factory)}
    return {
        name: (hints.get(name, Any), made.get(name, parameter.default))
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
        is_choice = arguments and typing.get_origin(arguments[0]) is typing.Literal
        return [f"a list of {', '.join(_alternatives(arguments[0]))}" if is_choice else "a list"]
    if arguments:
        return [name for argument in arguments for name in _alternatives(argument)]
    return ["null" if annotation is type(None) else "a number"]
