"""A resolved config: what one run is asked to be."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

from lmresearch.runs.options import Option
from lmresearch.support.errors import UserError
from lmresearch.support.settings import Count

GROUPS = "data", "tokenizer", "model", "smoothing", "embedding", "optimizer", "trainer"
PATHS = "data.path", "data.valid_path", "data.test_path", "model.path"
UNSHOWN = (
    "data.files",
    "data.folder",
    "data.pads_lines",
    "trainer.device",
    "trainer.dropout_by_bytes",
)


@dataclass(frozen=True)
class General:
    """The settings that belong to no group."""

    name: str | None = None
    author: str | None = None
    tags: list[str | int | float] | str | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = 0
    target_parameters: Count | None = None
    dry_run: bool = False
    output_dir: str = "outputs"

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        try:
            return msgspec.convert({k: config[k] for k in GENERAL if k in config}, cls)
        except msgspec.ValidationError as error:
            wanted, _, key = str(error).replace("`", "").partition(" - at $.")
            raise UserError(f"{key}={config.get(key)} is not valid. {wanted}.") from None

    @property
    def labels(self) -> dict[str, Any]:
        tags = [self.tags] if isinstance(self.tags, str) else [*map(str, self.tags or ())]
        return {"name": self.name, "author": self.author, "tags": tags}


GENERAL = [field.name for field in fields(General)]


@dataclass(frozen=True)
class Job:
    options: dict[str, Option]  # only the groups that the model reads
    general: General

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        """From the form that `config` gives. Nothing is imported or checked."""
        options = {}
        for group in config["choices"]:
            settings = dict(config[group])
            target = settings.pop("_target_")
            options[group] = Option(group, config["choices"][group], target, settings)
        return cls(options, General.of(config))

    def config(self) -> dict[str, Any]:
        return {
            "choices": {group: option.name for group, option in self.options.items()},
            **{group: {"_target_": o.target, **o.settings} for group, o in self.options.items()},
            **msgspec.to_builtins(self.general),
        }

    def flat_settings(self) -> dict[str, Any]:
        """As they would be typed, without those that only say where a file is."""
        flat: dict[str, Any] = {}
        for group, option in self.options.items():
            flat[group] = option.name
            flat |= {f"{group}.{key}": value for key, value in option.settings.items()}
        names = {key: Path(flat[key]).name for key in PATHS if flat.get(key)}
        return {k: v for k, v in (flat | names).items() if k not in UNSHOWN}

    def __getitem__(self, group: str) -> Option:
        return self.options[group]

    def with_option(self, option: Option) -> Job:
        return Job(self.options | {option.group: option}, self.general)

    @property
    def title(self) -> str:
        return "-".join(self[group].name for group in ("data", "tokenizer", "model"))

    @property
    def by_line(self) -> bool:
        return self["data"].settings.get("context") == "line"
