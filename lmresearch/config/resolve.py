"""From what Hydra has composed to the job that will run. No setting is silently ignored."""

import difflib
import inspect
import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from omegaconf import DictConfig, OmegaConf

from lmresearch.models.estimator import estimator_class
from lmresearch.support.component import ComponentConfig
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.job import FOLDERS_OR_NAMES, GENERAL, GROUPS, PATHS, Job

_PACKAGE = Path(__file__).resolve().parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
NOT_SETTINGS = {"_target_", "recipe", "defaults"}
READERS = dict.fromkeys(PATHS, "data=text") | {
    "model.path": "model=arpa",
    "model.name": "model=pretrained",
    "tokenizer.run": "tokenizer=stored",
}


class Origin(NamedTuple):
    """Where a composed config came from."""

    choices: dict[str, str]  # the option of each group
    typed: frozenset[str]  # the keys on the command line
    folders: list[Path]  # of configs
    experiment: str | None

    @classmethod
    def of(cls, hydra: Any) -> Origin:
        """From Hydra's own node of the config."""
        return cls(
            {group: hydra.runtime.choices.get(group, "") for group in GROUPS},
            frozenset(text.lstrip("+").partition("=")[0] for text in hydra.overrides.task),
            [Path(s.path) for s in hydra.runtime.config_sources if s.schema == "file"],
            hydra.runtime.choices.get("experiment"),
        )


def resolve(
    composed: DictConfig,
    origin: Origin,
    trust: Collection[str] | None = None,
    tokenizer_run: str | None = None,
) -> Job:
    choices, typed, folders, experiment = origin
    config = _values(composed, choices, typed, folders)
    require_known(config, [*GENERAL, *GROUPS, "experiment"])
    for group in GROUPS:
        if not isinstance(config.get(group), dict) or "_target_" not in config[group]:
            raise UserError(f"The {group} config needs a _target_: the class that it builds.")
        config[group].pop("recipe", None)
    theirs = tuple(str(folder) for folder in folders if folder != CONFIGS)
    job = Job.of(config | {"choices": choices, "tokenizer_run": tokenizer_run}, theirs)
    if trust is not None:
        job = job.trusting(trust)

    read, model = estimator_class(job["model"]).groups, f"model={choices['model']}"
    unread = {group: model for group in GROUPS if group not in read}
    for group, part in job.components.items():
        own = part.parameters().keys() if group in read else set()
        if others := part.settings.keys() - own:
            if group in read and not part.is_ours:
                _require_none_declared(part, others)
            known = {key for folder in folders for key in _keys(folder / group)}
            require_known(others, known | own, f"{group}.")
            reader = f"{group}={part.name}" if group in read else model
            unread |= {f"{group}.{key}": reader for key in others}
    for key in sorted(typed & unread.keys()):
        # With the group left at its default, going on would not use the user's file at all.
        if key in READERS and key.partition(".")[0] not in typed:
            raise UserError(f"{unread[key]} does not read {key}. Add {READERS[key]}.")
        note(f"Note: {unread[key]} does not read {key}.")
    components = {group: job[group] for group in read}
    return validated(replace(job, components=components, overridden=typed, origin=experiment))


def validated(job: Job) -> Job:
    """Validate each setting, fill in those that follow from others, and mark the unused."""
    asked = job.with_components(*(with_full_paths(c.checked()) for c in job.components.values()))
    estimator = estimator_class(job["model"])
    job = estimator.resolve(asked)
    unused, before = estimator.unused_settings(job), asked.flat_settings()
    for key in sorted(job.overridden & unused.keys()):
        note(f"Note: {key} has no effect with {unused[key]}.")
    for key, value in job.flat_settings().items():
        is_chosen = "." in key or key in job.overridden  # not an option that was only the default
        if value != before.get(key, value) and key not in unused and is_chosen:
            note(f"Note: {key} is changed to {value}, to agree with the other settings.")
    return replace(job, unused=frozenset(unused))


def require_known(keys: Iterable[str], known: Collection[str], prefix: str = "") -> None:
    for key in sorted(set(map(str, keys)) - set(known)):
        close = difflib.get_close_matches(key, known, n=1)
        hint = (
            f"Did you mean {prefix}{close[0]}?" if close else f"Known: {', '.join(sorted(known))}."
        )
        raise UserError(f"{prefix}{key} is not a setting. {hint}")


def _values(
    composed: DictConfig, choices: dict[str, str], typed: Collection[str], folders: list[Path]
) -> dict[str, Any]:
    """Apply `only_for: {OPTION: {GROUP: values}}`, and only then resolve interpolations."""
    keys = [str(key) for key in composed if key not in ("hydra", "only_for")]
    config = OmegaConf.masked_copy(composed, keys)
    scoped: Any = composed.get("only_for") or {}
    if not isinstance(scoped, dict | DictConfig):
        raise UserError("only_for must hold options, as in {lstm: {model: {width: 64}}}.")
    scoped = scoped and OmegaConf.to_container(scoped)  # with its interpolations still to come
    for option, groups in scoped.items():
        options = {f.stem for d in folders for g in GROUPS for f in (d / g).glob("[!_]*.yaml")}
        require_known(names := str(option).split("+"), options | {*choices.values()}, "only_for.")
        if not isinstance(groups, dict) or not all(isinstance(v, dict) for v in groups.values()):
            raise UserError(f"only_for.{option} must hold groups, as in {{model: {{width: 64}}}}.")
        require_known(groups, GROUPS, f"only_for.{option}.")
        values = {f"{g}.{key}": value for g, own in groups.items() for key, value in own.items()}
        for key, value in values.items():
            if {*names} <= {*choices.values()} and key not in typed:
                OmegaConf.update(config, key, value, merge=False, force_add=True)
    plain: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    return plain


def _require_none_declared(part: ComponentConfig, unread: set[str]) -> None:
    declared = {*inspect.get_annotations(kind) for kind in part.find_class().__mro__}
    if lost := sorted(unread & declared):
        raise UserError(
            f"{part.target} does not take {lost[0]} as an argument. Put @dataclass above it."
        )


def with_full_paths(part: ComponentConfig) -> ComponentConfig:
    """So that a run can be resumed from another folder."""

    def is_path(key: str, value: Any) -> bool:
        if key in FOLDERS_OR_NAMES:
            return os.path.exists(os.path.expanduser(str(value)))
        return key in PATHS

    paths = {k: v for k, v in part.settings.items() if v and is_path(f"{part.group}.{k}", v)}
    return part.changed(**{k: str(Path(v).expanduser().absolute()) for k, v in paths.items()})


def settings_named(key: str) -> list[str]:
    """For a key that was typed without its group: `lr` gives `optimizer.lr`."""
    return [f"{group}.{key}" for group in GROUPS if key in _keys(CONFIGS / group)]


@cache
def _keys(folder: Path) -> set[str]:
    """The settings in any option of a group."""
    files = (yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in folder.glob("*.yaml"))
    return {key for values in files for key in values or ()} - NOT_SETTINGS
