"""A run's TensorBoard events, in one file that a resumed run winds back."""

import json
import math
import struct
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from lmresearch.evaluation.metrics import Metric, Score, measure
from lmresearch.support.console import printable
from lmresearch.support.files import atomic
from lmresearch.support.job import Job
lazy from lmresearch.runs.projector import write_projector
lazy from lmresearch.tokenizers import Tokenizer

EVENTS = "events.out.tfevents.{}.lmresearch"
LARGEST = 3e38  # of a float32


class Events:
    """The `Log` that an estimator is given. Nothing is written until something is logged."""

    def __init__(
        self,
        folder: Path,
        job: Job,
        metrics: Sequence[Metric],
        score_validation: Callable[[np.ndarray], Score],
    ) -> None:
        self._folder, self._settings = folder, job.shown_settings() | {"seed": job.seed}
        self._metrics = [metric for metric in metrics if metric.curve]
        self._score_validation = score_validation
        self._path: Path | None = None
        self.last_steps: dict[str, int] = {}  # of each curve

    def rewind(self, step: int) -> None:
        # Under the old name, a TensorBoard that is running would not notice the new file.
        earlier = event_files(self._folder)
        number = int(earlier[-1].name.split(".")[3]) + 1 if earlier else 0
        self._path = self._folder / EVENTS.format(f"{number:06}")
        kept = [e for e in read_events(self._folder) if 0 < e.step <= step and _is_curve(e)]
        settings = self._settings.items()
        flat = {k: v if isinstance(v, int | float | str) else json.dumps(v) for k, v in settings}
        opening = [
            Event(wall_time=time.time(), file_version="brain.Event:2"),
            Event(wall_time=time.time(), summary=hparams_pb(flat, trial_id=self._folder.name)),
        ]
        with atomic(self._path) as draft:
            _append(draft, opening + kept)
        for file in earlier:
            file.unlink()
        self.last_steps = {value.tag: event.step for event in kept for value in event.summary.value}

    def scalars(self, step: int, section: str, values: Mapping[str, float]) -> None:
        """Add each value to its curve, unless that has one at this step."""
        tagged = {f"{section}/{name}": value for name, value in values.items()}
        if new := {tag: v for tag, v in tagged.items() if self.last_steps.get(tag, -1) < step}:
            self._write(step, _scalar_summary(new))
            self.last_steps |= dict.fromkeys(new, step)

    def scores(self, step: int, split: str, values: Mapping[str, Any]) -> None:
        """Those of a text's metrics that have a curve."""
        self.scalars(step, split, {metric.name: values[metric.name] for metric in self._metrics})

    def validation(self, step: int, token_bits: np.ndarray) -> None:
        self.scores(step, "valid", measure(self._score_validation(token_bits), self._metrics))

    def embeddings(self, vectors: np.ndarray, tokenizer: Tokenizer) -> None:
        write_projector(self._folder, vectors, tokenizer.tokens)

    def text(self, step: int, tag: str, text: str) -> None:
        block = "".join(f"    {line}\n" for line in printable(text).split("\n"))  # not Markdown
        self._write(step, text_pb(tag, block))

    def _write(self, step: int, summary: Summary) -> None:
        if not self._path:
            self.rewind(0)
        assert self._path
        _append(self._path, [Event(wall_time=time.time(), step=step, summary=summary)])


def add_final_scalars(folder: Path, values: Mapping[str, float]) -> None:
    """Add to a finished run's file, at its last step."""
    step = max((event.step for event in read_events(folder)), default=0)
    for file in event_files(folder)[-1:]:
        _append(file, [Event(wall_time=time.time(), step=step, summary=_scalar_summary(values))])


def _scalar_summary(values: Mapping[str, float]) -> Summary:
    summary = Summary()
    for tag, value in values.items():
        summary.value.add(tag=tag, simple_value=math.inf if value > LARGEST else value)
    return summary


def _append(path: Path, events: list[Event]) -> None:
    with path.open("ab") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())


def _is_curve(event: Event) -> bool:
    """What is logged at the end is logged again at the new end."""
    return not any(value.tag.startswith(("test/", "sample")) for value in event.summary.value)


def event_files(folder: Path) -> list[Path]:
    """The last one counts. Others are there only if a resuming run was killed."""
    return sorted(folder.glob(EVENTS.format("[0-9]" * 6)))


def read_events(folder: Path) -> Iterator[Event]:
    """The whole records. TensorBoard's reader checks each in pure Python, which is slow."""
    data = b"".join(file.read_bytes() for file in event_files(folder)[-1:])
    at = 0
    while at + 12 <= len(data):  # the length and its checksum, the event, then its checksum
        start, (size,) = at + 12, struct.unpack_from("<Q", data, at)
        at = start + size + 4
        if size and at <= len(data):
            yield Event.FromString(data[start : start + size])
