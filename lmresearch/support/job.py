"""A resolved config: what one run is asked to be."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

from lmresearch.support.component import ComponentConfig
from lmresearch.support.errors import UserError
from lmresearch.support.settings import Count

GROUPS = "data", "tokenizer", "model", "head", "smoothing", "embedding", "optimizer", "trainer"
PATHS = "data.path", "data.valid_path", "data.test_path", "model.path"
FOLDERS_OR_NAMES = "model.name", "tokenizer.name", "tokenizer.run"  # a name is one on the hub
UNSHOWN = {"data.files", "data.folder", "data.pads_lines", "model.architecture"}
UNSHOWN |= {"trainer.device", "trainer.dropout_by_bytes", "optimizer.decay_by_bytes"}


@dataclass(frozen=True)
class General:
    """The settings that belong to no group."""

    name: str | None = None
    author: str | None = None
    tags: tuple[str | int | float, ...] | str | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = 0
    init_from: str | None = None
    target_parameters: Count | None = None
    metrics: tuple[str, ...] = ()
    dry_run: bool = False
    output_dir: str = "outputs"


GENERAL = [setting.name for setting in fields(General)]


@dataclass(frozen=True, kw_only=True)
class Job(General):
    """The general settings, and `job[group]` for each group that the model reads."""

    components: Mapping[str, ComponentConfig]
    overridden: frozenset[str] = field(default=frozenset(), compare=False)  # on the command line
    origin: str | None = field(default=None, compare=False)  # an experiment or a parent, in words
    unused: frozenset[str] = frozenset()  # settings that others leave without effect
    tokenizer_run: str | None = None  # whose fitted tokenizer this job takes, in place of fitting

    def __post_init__(self) -> None:
        object.__setattr__(self, "components", frozendict(self.components))

    @classmethod
    def of(cls, config: Mapping[str, Any], folders: tuple[str, ...] = ()) -> Self:
        """From the form that `config()` gives. Nothing is imported."""
        try:
            general = msgspec.convert({k: config[k] for k in GENERAL if k in config}, General)
        except msgspec.ValidationError as error:
            wanted, _, key = str(error).replace("`", "").partition(" - at $.")
            key = key.partition("[")[0]
            raise UserError(f"{key}={config.get(key)} is not valid. {wanted}.") from None
        components = {}
        for group, name in config["choices"].items():
            settings = dict(config[group])
            target = settings.pop("_target_")
            components[group] = ComponentConfig(group, name, target, settings, folders)
        unused, source = frozenset(config.get("unused", ())), config.get("tokenizer_run")
        return cls(**vars(general), components=components, unused=unused, tokenizer_run=source)

    def config(self) -> dict[str, Any]:
        """As plain data, for `config.yaml` and `--cfg job`."""
        return {
            "choices": {group: part.name for group, part in self.components.items()},
            **{group: {"_target_": c.target, **c.settings} for group, c in self.components.items()},
            **{key: getattr(self, key) for key in GENERAL},
            "tokenizer_run": self.tokenizer_run,
            "unused": sorted(self.unused),
        }

    def flat_settings(self) -> dict[str, Any]:
        """By the keys that would be typed."""
        flat: dict[str, Any] = {}
        for group, part in self.components.items():
            flat[group] = part.name
            flat |= {f"{group}.{key}": value for key, value in part.settings.items()}
        return flat

    def shown_settings(self) -> dict[str, Any]:
        """For a result: without where the files are, or the overrides that have no effect."""
        flat, hidden = self.flat_settings(), UNSHOWN | (self.overridden & self.unused)
        if self.tokenizer_run and not self.init_from:
            flat["tokenizer.run"] = self.tokenizer_run
        folders = [key for key in FOLDERS_OR_NAMES if os.path.isabs(str(flat.get(key)))]
        names = {key: Path(flat[key]).name for key in (*PATHS, *folders) if flat.get(key)}
        return {key: value for key, value in (flat | names).items() if key not in hidden}

    def __getitem__(self, group: str) -> ComponentConfig:
        return self.components[group]

    def with_components(self, *parts: ComponentConfig) -> Self:
        return replace(self, components={**self.components, **{c.group: c for c in parts}})

    def is_typed(self, group: str) -> bool:
        """Whether the command line chooses the group's option, or a setting that it reads."""
        return bool(self.overridden & {group, *(f"{group}.{key}" for key in self[group].settings)})

    def trusting(self, modules: Collection[str]) -> Self:
        """A job that imports no other modules outside lmresearch."""
        parts = self.components.values()
        return self.with_components(*(replace(c, is_trusted=c.module in modules) for c in parts))

    def changed(self, group: str, **settings: Any) -> Self:
        return self.with_components(self[group].changed(**settings))

    @property
    def folders(self) -> tuple[str, ...]:
        """In which the user's own modules are looked for."""
        return (*self["model"].folders, os.getcwd())

    @property
    def modules(self) -> list[str]:
        """That define its classes and metrics."""
        targets = [*(part.target for part in self.components.values()), *self.metrics]
        return [target.rpartition(".")[0] for target in targets]

    @property
    def labels(self) -> dict[str, Any]:
        tags = [self.tags] if isinstance(self.tags, str) else [*map(str, self.tags or ())]
        return {"name": self.name, "author": self.author, "tags": tags}

    @property
    def title(self) -> str:
        return "-".join(self[group].name for group in ("data", "tokenizer", "model"))

    @property
    def by_line(self) -> bool:
        return self["data"].settings.get("context") == "line"
