"""Sweeps, through Hydra's own command line and whichever launcher it names."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple
lazy from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf

from lmresearch.config.compose import job_of, own_hydra
from lmresearch.config.overrides import prepared
from lmresearch.config.resolve import CONFIGS
from lmresearch.models import Estimator
from lmresearch.support.component import ComponentConfig
from lmresearch.support.files import digest
from lmresearch.support.job import Job
lazy from lmresearch.config.scheduler import waiting_for_all


class SweepJob(NamedTuple):
    overrides: list[str]
    resolve: Callable[[], Job]  # raises a UserError if the settings are wrong
    outline: Job  # enough to store such a failure
    has_own_process: bool  # as under a scheduler, so that its death ends no other job


def launch(
    task: Callable[[SweepJob], float],
    lost: Callable[[SweepJob, str], float],
    flags: list[str],
    overrides: list[str],
    config_dir: str | None,
) -> list[Any]:
    """What `task` returned for each job or, where a scheduler ended one first, what `lost` did."""
    arguments = [prepared(override, sweep=True) for override in overrides]
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = ["lmresearch train", *arguments, *flags], "1"
    logging.raiseExceptions = False  # --info is logged, and its reader may stop early
    values: list[Any] = []

    def watched(**settings: Any) -> _WatchedLauncher:
        return _WatchedLauncher(instantiate(**settings), lost, values)

    def run(config: DictConfig) -> float:
        value = task(_sweep_job(config, settings := HydraConfig.get()))
        if str(settings.mode).endswith(".RUN"):  # one job, with flags of Hydra's and no launcher
            values.append(value)
        return value

    # Hydra takes a launcher class only from its own plugin package, so we wrap the one it makes.
    instantiate = Plugins.instance().instantiate_launcher
    with own_hydra(config_dir), patch.object(Plugins.instance(), "instantiate_launcher", watched):
        hydra.main(str(CONFIGS), "config", version_base="1.3")(run)()
    return values


class _WatchedLauncher:
    """Collects each job's value, which Hydra's sweepers keep to themselves."""

    def __init__(self, launcher: Any, lost: Callable[[SweepJob, str], float], values: list) -> None:
        self._launcher, self._lost, self._values = launcher, lost, values

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> list[Any]:
        settings = self._launcher.config.hydra
        is_scheduled = _is_scheduler(settings)
        with (
            waiting_for_all(settings.sweep.dir, self._key_of, self._in_place_of)
            if is_scheduled
            else nullcontext()
        ):
            returns = self._launcher.launch(job_overrides, initial_job_idx)
        self._values += [each.return_value for each in returns]
        return returns

    def _composed(self, overrides: list[str]) -> DictConfig:
        loader = self._launcher.hydra_context.config_loader
        return loader.load_sweep_config(self._launcher.config, overrides)

    def _key_of(self, overrides: list[str]) -> str:
        """From the job's settings and the folders of its configs, but not the launcher's."""
        config: Any = OmegaConf.to_container(self._composed(overrides))
        return digest([os.getcwd(), config.pop("hydra")["runtime"]["config_sources"], config])

    def _in_place_of(self, overrides: list[str], reason: str) -> JobReturn:
        config = self._composed(overrides)
        returned = JobReturn(overrides=overrides, status=JobStatus.COMPLETED)
        returned.return_value = self._lost(_sweep_job(config, config.hydra), reason)
        return returned


def _is_scheduler(settings: Any) -> bool:
    return "submitit" in settings.launcher._target_


def _sweep_job(config: DictConfig, settings: Any) -> SweepJob:
    chosen = {group: settings.runtime.choices[group] for group in Estimator.groups}
    parts = {group: ComponentConfig(group, name, "", {}) for group, name in chosen.items()}
    outline = Job(
        components=parts, output_dir=str(config.output_dir), dry_run=config.dry_run is True
    )
    overrides = [override.lstrip("+") for override in settings.overrides.task]
    return SweepJob(overrides, lambda: job_of(config, settings), outline, _is_scheduler(settings))
