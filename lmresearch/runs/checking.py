"""From a composed config to a job, so that no setting is silently ignored."""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from lmresearch.runs.job import GENERAL, GROUPS, PATHS, General, Job
from lmresearch.runs.options import Option
from lmresearch.runs.recipes import groups_read
from lmresearch.support.console import note
from lmresearch.support.errors import UserError

NOT_SETTINGS = {"_target_", "recipe", "defaults"}


@dataclass(frozen=True)
class Composed:
    """What Hydra made of a command line, as plain data."""

    config: dict[str, Any]
    choices: dict[str, str]
    typed: set[str]  # the keys that the command line set
    folders: list[Path]  # of configs


def check(composed: Composed) -> Job:
    config = _with_scoped_values(composed)
    require_known(config, [*GENERAL, *GROUPS, "experiment"])
    options = {}
    for group in GROUPS:
        if not isinstance(values := config.get(group), dict) or "_target_" not in values:
            raise UserError(f"The {group} config needs a _target_: the class that it builds.")
        settings = {key: value for key, value in values.items() if key not in NOT_SETTINGS}
        options[group] = Option(group, composed.choices[group], values["_target_"], settings)

    read, ignored = groups_read(options["model"]), []
    for group, option in options.items():
        mine = option.parameters() if group in read else {}
        if others := option.settings.keys() - mine.keys():
            known = {key for folder in composed.folders for key in _keys(folder / group)}
            require_known(others, known | mine.keys(), f"{group}.")
            reader = f"{group}={option.name}" if group in read else f"model={options['model'].name}"
            ignored += [(f"{group}.{key}", reader) for key in sorted(others)]
    for key, reader in ignored:
        if key in composed.typed:
            # With the group left at its default, going on would not use the user's file at all.
            if key in PATHS and key.partition(".")[0] not in composed.typed:
                wanted = "model=arpa" if key == "model.path" else "data=text"
                raise UserError(f"{reader} does not read {key}. Add {wanted}.")
            note(f"Note: {reader} does not read {key}.")
    return Job(
        {group: with_full_paths(options[group].checked()) for group in read}, General.of(config)
    )


def with_full_paths(option: Option) -> Option:
    """So that a run can be resumed from another folder."""
    paths = {k: v for k, v in option.settings.items() if v and f"{option.group}.{k}" in PATHS}
    return option.changed(**{k: str(Path(v).expanduser().absolute()) for k, v in paths.items()})


def require_known(keys: Iterable[str], known: Collection[str], prefix: str = "") -> None:
    for key in sorted(set(map(str, keys)) - set(known)):
        close = difflib.get_close_matches(key, known, n=1)
        hint = (
            f"Did you mean {prefix}{close[0]}?" if close else f"Known: {', '.join(sorted(known))}."
        )
        raise UserError(f"{prefix}{key} is not a setting. {hint}")


def _with_scoped_values(composed: Composed) -> dict[str, Any]:
    """Apply `only_for: {OPTION: {GROUP: values}}`, which holds while that option is chosen."""
    config = dict(composed.config)
    for option, groups in (config.pop("only_for", None) or {}).items():
        if set(option.split("+")) <= set(composed.choices.values()):
            require_known(groups, GROUPS, f"only_for.{option}.")
            for group, values in groups.items():
                untyped = {k: v for k, v in values.items() if f"{group}.{k}" not in composed.typed}
                config[group] = config[group] | untyped
    return config


@cache
def _keys(folder: Path) -> set[str]:
    """The settings in any option of a group."""
    files = (yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in folder.glob("*.yaml"))
    return {key for values in files for key in values or ()} - NOT_SETTINGS
