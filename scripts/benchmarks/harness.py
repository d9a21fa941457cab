"""Timing whole commands, ours and a peer's, in one run."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from lmresearch.runs.events import read_events
from lmresearch.support.machine import cpu_name, thread_count


class Timing(NamedTuple):
    seconds: float
    peak_gb: float  # of the largest process
    output: str
    result: dict | None = None  # of our runs
    speed: float = 0  # their median tokens a second

    def number(self, pattern: str) -> float:
        """The last match in the output."""
        return float(re.findall(pattern, self.output)[-1])


def timed(command: list, **options) -> Timing:
    with tempfile.TemporaryFile("w+") as log, tempfile.NamedTemporaryFile("r") as usage:
        # GNU time, since a child of this process would be charged for this process's memory.
        measured = ["/usr/bin/time", "-f", "%M", "-o", usage.name, *map(str, command)]
        began = time.perf_counter()
        status = subprocess.run(measured, stdout=log, stderr=log, **options).returncode
        seconds = time.perf_counter() - began
        log.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{log.read()[-2000:]}")
        return Timing(seconds, int(usage.read()) * 1024 / 1e9, log.read())


def middle(runs: list[Timing]) -> Timing:
    """The run that took the median time."""
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def train(*overrides: str) -> Timing:
    """`lmresearch train` with an empty token cache."""
    with tempfile.TemporaryDirectory() as scratch:
        timing = timed(
            [sys.executable, "-m", "lmresearch", "train", *overrides, f"output_dir={scratch}/runs"],
            env=os.environ | {"LMRESEARCH_CACHE": f"{scratch}/cache"},
        )
        # A mixture finishes after its parts.
        result = max(Path(scratch).glob("runs/*/result.json"), key=os.path.getmtime)
        values = (value for event in read_events(result.parent) for value in event.summary.value)
        speeds = [value.simple_value for value in values if value.tag == "train/tokens_per_second"]
        return timing._replace(result=json.loads(result.read_text()), speed=median(speeds or [0]))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print(f"\n{cpu_name()}, {thread_count()} threads\n")
    row(*cells)
    row(*["---"] * len(cells))
