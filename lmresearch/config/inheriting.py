"""What `init_from=RUN` and `tokenizer=stored` take from a stored run's config."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml
from omegaconf import DictConfig, OmegaConf

from lmresearch.config.stored import read_config
from lmresearch.models.estimator import estimator_class
from lmresearch.support.component import ComponentConfig
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.job import GROUPS, Job

ADJUSTABLE = "context", "stride", "unbroken"  # they say how a model reads, and hold no weights


@dataclass
class Inheritance:
    """`choices` are the options to compose the job with, so that their recipes apply."""

    folder: str
    job: Job  # of the stored run
    choices: dict[str, str]
    has_weights: bool

    @classmethod
    def of(
        cls, config: DictConfig, chosen: dict[str, str], typed: Collection[str], folders: list[Path]
    ) -> Self | None:
        """For a job that has `chosen` these options. None if it names no run."""
        is_stored, has_weights = (
            chosen["tokenizer"] == "stored",
            config.get("init_from") is not None,
        )
        if not (is_stored or has_weights):
            return None
        if is_stored and has_weights:
            raise UserError("init_from brings its run's tokenizer. Leave out tokenizer=stored.")
        if (path := config.init_from if has_weights else config.tokenizer.get("run")) is None:
            raise UserError("tokenizer=stored needs tokenizer.run=RUN")
        folder = Path(str(path)).expanduser().absolute()
        trusted = _own_modules(config, folders)
        job = _stored_job(folder, folders).trusting(trusted)
        for group in ["tokenizer", "model", "head"] if has_weights else ["tokenizer"]:
            if (part := job.components.get(group)) and not (part.is_ours or part.is_trusted):
                raise UserError(
                    f"The {group} of {folder} is defined in the module {part.module}, which this "
                    "would import. If you trust that code, give its configs with --config-dir."
                )

        choices = {"tokenizer": job["tokenizer"].name}
        if has_weights:
            choices |= estimator_class(job["model"]).child_choices(job)
            if config.get("target_parameters"):
                raise UserError("init_from takes its run's size. Leave out target_parameters.")
            for group in {"tokenizer", "model"} & {*typed}:
                if chosen[group] not in (choices[group], job[group].name):
                    raise UserError(
                        f"{folder} has {group}={job[group].name}, which init_from takes. "
                        f"Leave out {group}={chosen[group]}."
                    )
        choices = {
            g: name for g, name in choices.items() if g in ("tokenizer", "model") or g not in typed
        }
        for group, name in choices.items():
            if not any(name in (file.stem for file in (d / group).glob("*.yaml")) for d in folders):
                raise UserError(f"{folder} has {group}={name}. Give its config with --config-dir.")
        return cls(str(folder), job, choices, has_weights)

    def apply(self, config: DictConfig, typed: Collection[str]) -> None:
        """Put the run's settings into a config that was composed with `choices`."""
        tokenizer = self.job["tokenizer"]
        for key in sorted(typed):
            if key.startswith("tokenizer.") and (self.has_weights or key != "tokenizer.run"):
                note(f"Note: {key} has no effect on the tokenizer of a stored run.")
        recipe: Any = config.tokenizer.get("recipe", {})
        settings = {"_target_": tokenizer.target, **_literal(tokenizer), "recipe": recipe}
        OmegaConf.update(config, "tokenizer", settings, merge=False, force_add=True)
        if self.has_weights:
            config.init_from = _escaped(self.folder)
            self._apply_architecture(config, typed)

    def _apply_architecture(self, config: DictConfig, typed: Collection[str]) -> None:
        """Dropout is not taken, since it suits the size of a text."""
        model = self.job["model"]
        if self.choices["model"] == model.name:
            config.model._target_ = model.target
        read = ComponentConfig("model", "", config.model._target_, {}, model.folders).parameters()
        # A setting that the stored run lacks was added later, and it ran with the default.
        stored = model.changed(
            **{
                k: v[1]
                for k, v in read.items()
                if k not in model.settings and self.choices["model"] == model.name
            }
        )
        for key, value in _literal(stored).items():
            if key not in read or "dropout" in key:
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


def _literal(part: ComponentConfig) -> dict[str, Any]:
    """Its settings, in which OmegaConf is to find no interpolation."""
    return {key: _escaped(value) for key, value in part.settings.items()}


def _escaped(value: Any) -> Any:
    return json.loads(json.dumps(value).replace("${", "\\\\${"))
