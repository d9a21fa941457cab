"""The one wrapper around Hydra."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import hydra
import yaml
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lmresearch.config.from_run import SettingsFromRun
from lmresearch.config.overrides import prepared
from lmresearch.config.resolve import CONFIGS, Origin, resolve
from lmresearch.support.errors import UserError
from lmresearch.support.job import Job


class IsSweep(UserError):
    """The config describes several jobs."""


class UserConfigsFirst(SearchPathPlugin):
    """Hydra's own --config-dir lets a shipped file beat the user's of the same name."""

    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder:
            search_path.prepend("user", f"file://{self.folder}")


def compose(
    overrides: Sequence[str],
    config_dir: str | Path | None = None,
    allow_sweep: bool = False,
    trust: Sequence[str] | None = None,
) -> Job:
    """The job that `lmresearch train OVERRIDES` runs.

    If the overrides come from a stored run, `trust` names the modules that they may import.
    """
    config = _composed([*map(prepared, overrides)], config_dir)
    if config.hydra.mode and config.hydra.mode.name == "MULTIRUN" and not allow_sweep:
        raise IsSweep("This experiment is a sweep. Run it with: lmresearch train -m")
    return job_of(config, config.hydra, trust)


def _composed(overrides: list[str], config_dir: str | Path | None) -> DictConfig:
    with own_hydra(config_dir), hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return hydra.compose("config", overrides, return_hydra_config=True)


def job_of(config: DictConfig, settings: Any, trust: Sequence[str] | None = None) -> Job:
    """A job that inherits from a run is composed again, with that run's options."""
    with _plain_errors():
        origin = Origin.of(settings)
        if not (stored := SettingsFromRun.of(config, origin)):
            return resolve(config, origin, trust)
        config_dir = next((folder for folder in origin.folders if folder != CONFIGS), None)
        has_experiment = bool(origin.experiment)  # which may choose options too
        defaults = Origin.of(_composed([], config_dir).hydra) if has_experiment else origin
        choices = stored.choices(origin, defaults.choices)
        others = [o for o in settings.overrides.task if o.partition("=")[0] not in choices]
        config = _composed([*map("=".join, choices.items()), *others], config_dir)
        origin = origin._replace(choices=origin.choices | choices)
        stored.apply(config, origin)
        typed = {key for key in origin.typed if not key.startswith("tokenizer.")} | {"tokenizer"}
        return resolve(config, origin._replace(typed=frozenset(typed)), trust, str(stored.folder))


def parsed(overrides: Sequence[str]) -> dict[str, Any]:
    """The value that each override gives its key."""
    with _plain_errors():
        found = OverridesParser.create().parse_overrides([*map(prepared, overrides)])
        if any(override.is_sweep_override() for override in found):
            raise UserError("Only lmresearch train -m takes several values for a setting.")
        values = OmegaConf.create([override.value() for override in found])
        plain: Any = OmegaConf.to_container(values, resolve=True)
        return {override.key_or_group: value for override, value in zip(found, plain, strict=True)}


@contextmanager
def own_hydra(config_dir: str | Path | None) -> Iterator[None]:
    """A Hydra of our own, which leaves a calling program's as it was."""
    folder = Path(config_dir).expanduser().resolve() if config_dir else None
    if folder:
        if not folder.is_dir():
            raise UserError(f"The config folder {config_dir} does not exist.")
        Plugins.instance().register(UserConfigsFirst)
    outer, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    UserConfigsFirst.folder = folder
    try:
        with _plain_errors():
            yield
    finally:
        GlobalHydra.instance().hydra, UserConfigsFirst.folder = outer, None


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        options = ", ".join(o for o in error.options or () if not o.startswith("_"))
        hint = f"Choose from: {options}." if options else "Check the defaults list that names it."
        raise UserError(f"{group}={name} is not an option. {hint}") from None
    except OverrideParseException as error:
        raise UserError(f"Cannot read {error.override}. Quote its value: \"KEY='VALUE'\"") from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        message = " ".join(str(error).split("\n    full_key")[0].split())
        if message.startswith("Ambiguous value"):
            message = f"{message.partition(' 1. To')[0]}. To sweep over the values, add -m."
        raise UserError(message) from error
