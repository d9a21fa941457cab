"""The one wrapper around Hydra."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import hydra
import yaml
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lmresearch.runs.checking import Composed, check, require_known
from lmresearch.runs.job import GENERAL, GROUPS, PATHS, Job
from lmresearch.support.errors import UserError

_PACKAGE = Path(__file__).resolve().parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
SWEPT_TEXT = {*PATHS, "tokenizer.name", "data.field", "data.encoding"}
TEXT = {*SWEPT_TEXT, "name", "author", "output_dir"}


class IsSweep(UserError):
    """The config describes several jobs."""


class UserConfigsFirst(SearchPathPlugin):
    """Hydra's own --config-dir lets a shipped file beat the user's of the same name."""

    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder:
            search_path.prepend("user", f"file://{self.folder}")


def compose(overrides: Sequence[str], config_dir: str | Path | None = None) -> Job:
    with _hydra(config_dir), hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        config = hydra.compose("config", [*map(prepared, overrides)], return_hydra_config=True)
        if config.hydra.mode and config.hydra.mode.name == "MULTIRUN":
            raise IsSweep("This experiment is a sweep. Run it with: lmresearch train -m")
        composed = _plain(config, config.hydra)
    return check(composed)


def launch(
    task: Callable[[DictConfig], Any],
    flags: list[str],
    overrides: list[str],
    config_dir: str | None,
) -> None:
    """Hydra's own command line: sweeps, launchers, --cfg and the rest."""
    if {"-m", "--multirun"} & {*flags} and {"-c", "--cfg", "-i", "--info"} & {*flags}:
        raise UserError("--cfg and --info show one job, so leave out -m.")
    arguments = [prepared(override, sweep=True) for override in overrides]
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = ["lmresearch train", *arguments, *flags], "1"
    with _hydra(config_dir):
        hydra.main(str(CONFIGS), "config", version_base="1.3")(task)()


def launched(config: DictConfig) -> Composed:
    """The config of the job that a launcher is running."""
    with _plain_errors():
        return _plain(config, HydraConfig.get())


def launched_overrides() -> list[str]:
    return [override.lstrip("+") for override in HydraConfig.get().overrides.task]


def parsed(overrides: Sequence[str]) -> dict[str, Any]:
    """The value that each override gives its key."""
    with _plain_errors():
        found = OverridesParser.create().parse_overrides([*map(prepared, overrides)])
        if any(override.is_sweep_override() for override in found):
            raise UserError("Only lmresearch train -m takes several values for a setting.")
        values = OmegaConf.create([override.value() for override in found])
        plain: Any = OmegaConf.to_container(values, resolve=True)
        return {override.key_or_group: value for override, value in zip(found, plain, strict=True)}


def prepared(override: str, sweep: bool = False) -> str:
    """Quote free text, and let a key through even if only another option of its group has it."""
    key, equals, value = override.partition("=")
    group, dot, _ = key.partition(".")
    if not equals and not key.startswith("~"):
        raise UserError(f"{override} is not of the form KEY=VALUE, as in model=lstm.")
    if key.isidentifier():
        require_known([key], [*GROUPS, *GENERAL, "experiment"])
    if override == "experiment=null":
        return "~experiment"
    is_name = re.fullmatch(r"[A-Za-z_][\w./-]*", value) and value not in ("null", "true", "false")
    if key in (*GROUPS, "experiment") and not is_name and not re.fullmatch(r"[^[{]*[,(].*", value):
        raise UserError(f"{override} is not an option. Give one name or, with -m, several: a,b")
    if key.lstrip("+") in TEXT and value != "null" and not re.fullmatch(r"(['\"]).*\1", value):
        several = sweep and key in SWEPT_TEXT and not os.path.exists(os.path.expanduser(value))
        value = ",".join(map(_quoted, value.split(",") if several else [value]))
    elif key == "tags" and not re.search("['\"]", value):
        value = f"[{','.join(_quoted(tag.strip()) for tag in value.strip('[]').split(',') if tag)}]"
    return "++" * bool(dot and group in GROUPS) + key + equals + value


def _quoted(text: str) -> str:
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", os.path.expanduser(text))
    return QuotedString(text, Quote.single).with_quotes()


def _plain(config: DictConfig, settings: Any) -> Composed:
    mine = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    values: Any = OmegaConf.to_container(mine, resolve=True, throw_on_missing=True)
    typed = {override.lstrip("+").partition("=")[0] for override in settings.overrides.task}
    folders = [Path(s.path) for s in settings.runtime.config_sources if s.schema == "file"]
    sys.path += [
        str(folder) for folder in folders if folder != CONFIGS and str(folder) not in sys.path
    ]
    choices = {group: settings.runtime.choices.get(group, "") for group in GROUPS}
    return Composed(values, choices, typed, folders)


@contextmanager
def _hydra(config_dir: str | Path | None) -> Iterator[None]:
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
