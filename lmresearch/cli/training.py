"""`lmresearch train`: Hydra's command line."""

import argparse
import math
from collections import Counter
from typing import Any

from lmresearch.cli.scores import explain, metrics_line
from lmresearch.config.compose import IsSweep, compose
from lmresearch.config.overrides import TOP_LEVEL
from lmresearch.models.contract import TOLERANCE
from lmresearch.pipeline.check import check_job
from lmresearch.pipeline.sweep import perform, sweep
from lmresearch.runs.folder import as_yaml
from lmresearch.support.console import note, printable
from lmresearch.support.errors import UserError


def train(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("lmresearch train", add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--cfg", "-c")
    parser.add_argument("--package", "-p")
    known, rest = parser.parse_known_args(arguments)
    overrides = [a for a in rest if a[:1] == "~" or ("=" in a and a[:1] != "-")]
    flags = [a for a in rest if a not in overrides]
    for flag in (flag for flag in flags if flag.startswith("--")):
        key = flag[2:].partition("=")[0].replace("-", "_")
        if key.partition(".")[0] in TOP_LEVEL:
            raise UserError(f"train takes settings without dashes: {key}=VALUE")
    if {"-m", "--multirun"} & {*flags} and (known.cfg or {"-i", "--info"} & {*flags}):
        raise UserError("--cfg and --info show one job, so leave out -m.")
    if known.cfg == "job":
        words = [a for a in rest if a != "--resolve"]
        return _show(compose(words, known.config_dir, allow_sweep=True).config(), known.package)
    flags += [f"--{key}={vars(known)[key]}" for key in ("cfg", "package") if vars(known)[key]]
    if not any(flag.startswith("-") for flag in flags):
        try:
            job = compose(rest, known.config_dir)
        except IsSweep:
            flags = ["--multirun"]
        else:
            return report(perform(job))
    return _summarise(sweep(flags, overrides, known.config_dir))


def _show(config: Any, package: str | None) -> None:
    for key in package.split(".") if package and package != "_global_" else ():
        if not isinstance(config, dict) or key not in config:
            raise UserError(f"This job has no {package}.")
        config = config[key]
    print(as_yaml(config), end="")


def check(overrides: list[str], config_dir: str | None) -> None:
    results = check_job(compose(overrides, config_dir))
    for promise, distance in results:
        print(f"{'ok' if distance <= TOLERANCE else 'FAILED':6}  {promise} (off by {distance:.1e})")
    if not all(distance <= TOLERANCE for _, distance in results):
        raise UserError("The model breaks the contract, so its scores cannot be trusted.")


def report(outcome: dict[str, Any]) -> None:
    if outcome["status"] == "planned":
        return print(_plan(outcome))
    fixed = zip(outcome.get("parts", ()), outcome.get("weights", ()), strict=False)
    for part, weight in [*fixed, *outcome.get("gate_weights", {}).items()]:
        note(f"{weight:.3f}  {part}")
    print(printable(outcome["folder"]))
    for split in "valid", "test":
        print(f"  {split:5}  {metrics_line(outcome[split])}")
    return explain(outcome["test"])


def _plan(outcome: dict[str, Any]) -> str:
    keys = "vocab_size", "width", "parameters", "steps", "train_tokens"
    # Under a budget in seconds, the steps and the tokens have no bound.
    known = [key for key in keys if 0 < (outcome.get(key) or 0) < math.inf]
    return "  ".join([outcome["name"], *(f"{key}={outcome[key]:,.0f}" for key in known)])


def _summarise(outcomes: list[dict[str, Any]]) -> None:
    if not outcomes:
        return
    common = set.intersection(*(set(outcome["overrides"]) for outcome in outcomes))
    labels = [" ".join(o for o in outcome["overrides"] if o not in common) for outcome in outcomes]
    for label, outcome in zip(labels, outcomes, strict=True):
        if outcome["status"] == "finished":
            detail = f"valid {metrics_line(outcome['valid'])}  {outcome['folder']}"
        else:
            detail = outcome.get("error") or _plan(outcome)
        print(printable(f"{outcome['status']:8}  {label:{max(map(len, labels))}}  {detail}"))
    tally = Counter(outcome["status"] for outcome in outcomes)
    summary = f"{len(outcomes)} jobs: " + ", ".join(f"{n} {status}" for status, n in tally.items())
    if tally["failed"] or tally["diverged"]:
        raise UserError(summary)
    note(summary)
