"""What `init_from=RUN` and `tokenizer=stored` take from a stored run's config."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from lmresearch.config.overrides import escaped
from lmresearch.config.resolve import Origin
from lmresearch.config.stored import read_config
from lmresearch.models.estimator import estimator_class
from lmresearch.support.component import ComponentConfig
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.job import GROUPS, Job

ADJUSTABLE = "context", "stride", "unbroken"  # they say how a model reads, and hold no weights
FIXED = {"tokenizer", "model"}  # groups that `init_from` decides; of the others it gives defaults


@dataclass
class SettingsFromRun:
    folder: Path
    job: Job  # of the stored run
    has_weights: bool  # under `init_from`; otherwise only the tokenizer is taken

    @classmethod
    def of(cls, config: DictConfig, origin: Origin) -> SettingsFromRun | None:
        """None if the config names no run."""
        is_stored, path = origin.choices["tokenizer"] == "stored", config.get("init_from")
        if has_weights := path is not None:
            if is_stored:
                raise UserError("init_from brings its run's tokenizer. Leave out tokenizer=stored.")
            if config.get("target_parameters"):
                raise UserError("init_from takes its run's size. Leave out target_parameters.")
        elif not is_stored:
            return None
        elif (path := config.tokenizer.get("run")) is None:
            raise UserError("tokenizer=stored needs tokenizer.run=RUN")

        folder = Path(str(path)).expanduser().absolute()
        job = _stored_job(folder, origin.folders).trusting(_own_modules(config, origin.folders))
        for group in ["tokenizer", "model", "head"] if has_weights else ["tokenizer"]:
            if (part := job.components.get(group)) and not (part.is_ours or part.is_trusted):
                raise UserError(
                    f"The {group} of {folder} is defined in the module {part.module}, which this "
                    "would import. If you trust that code, give its configs with --config-dir."
                )
        return cls(folder, job, has_weights)

    def choices(self, origin: Origin, defaults: dict[str, str]) -> dict[str, str]:
        """The options to compose the job with, so that their recipes apply."""
        choices = {"tokenizer": self.job["tokenizer"].name}
        if self.has_weights:
            choices |= estimator_class(self.job["model"]).child_choices(self.job)
            for group, name in [*choices.items()]:
                chosen = origin.choices[group]
                if group not in origin.typed and chosen == defaults[group]:
                    continue
                if group not in FIXED:
                    del choices[group]
                elif chosen not in (name, self.job[group].name):
                    raise UserError(
                        f"init_from cannot go with {group}={chosen}. It takes the {group} from "
                        f"{self.folder}, which has {group}={self.job[group].name}."
                    )
        for group, name in choices.items():
            options = {file.stem for d in origin.folders for file in (d / group).glob("*.yaml")}
            if name not in options:
                raise UserError(
                    f"{self.folder} has {group}={name}. Add --config-dir with its config."
                )
        return choices

    def apply(self, config: DictConfig, origin: Origin) -> None:
        """Put the run's settings into a config that was composed with `choices`."""
        for key in sorted(origin.typed):
            if key.startswith("tokenizer.") and (self.has_weights or key != "tokenizer.run"):
                note(f"Note: {key} has no effect on the tokenizer of a stored run.")
        tokenizer, recipe = self.job["tokenizer"], config.tokenizer.get("recipe", {})
        settings = {
            "_target_": escaped(tokenizer.target),
            **_literal(tokenizer.settings),
            "recipe": recipe,
        }
        OmegaConf.update(config, "tokenizer", settings, merge=False, force_add=True)
        if self.has_weights:
            config.init_from = escaped(str(self.folder))
            self._apply_architecture(config, origin.choices["model"], origin.typed)

    def _apply_architecture(self, config: DictConfig, name: str, typed: Collection[str]) -> None:
        """Dropout is not taken, since it suits the size of a text."""
        parent = self.job["model"]
        if name == parent.name:
            # A setting that the stored run lacks was added later, so it ran with the default.
            parent, config.model._target_ = parent.checked(), escaped(parent.target)
        child = ComponentConfig("model", name, config.model._target_, {}, parent.folders)
        for key, value in _literal(parent.settings).items():
            if key not in child.parameters() or "dropout" in key:
                continue
            if f"model.{key}" not in typed:
                OmegaConf.update(config, f"model.{key}", value, merge=False, force_add=True)
            elif key not in ADJUSTABLE and config.model[key] != value:
                raise UserError(
                    f"{self.folder} has model.{key}={value}, and init_from takes its architecture."
                )


def _stored_job(folder: Path, folders: list[Path]) -> Job:
    try:
        return Job.of(read_config(folder), tuple(map(str, folders)))
    except FileNotFoundError, NotADirectoryError:
        raise UserError(
            f"{folder} is not a run's folder. To make a run of a Hugging Face model: "
            "lmresearch train model=pretrained model.name=NAME"
        ) from None
    except (yaml.YAMLError, LookupError, TypeError, AttributeError, ValueError) as error:
        raise UserError(f"The config of {folder} is damaged ({error}).") from error


def _own_modules(config: DictConfig, folders: list[Path]) -> set[str]:
    """Those that the user's own configs and command line name. A stored run may import no other."""
    files = [*folder.glob(f"{group}/*.yaml") for folder in folders for group in GROUPS]
    options = [yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in files]
    options += [config.get(group) for group in GROUPS]
    return {str(option.get("_target_")).rpartition(".")[0] for option in options if option}


def _literal(value: Any) -> Any:
    """A stored value, in which OmegaConf is to find no interpolation."""
    if isinstance(value, Mapping):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_literal, value)]
    return escaped(value) if isinstance(value, str) else value
