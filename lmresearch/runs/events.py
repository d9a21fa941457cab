"""A run's TensorBoard events, in one file that a resumed run winds back."""

import json
import math
import struct
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from lmresearch.support.console import printable
from lmresearch.support.files import atomic

EVENTS = "events.out.tfevents.{}.lmresearch"
CURVES = (
    "bits_per_token",
    "perplexity",
    "bits_per_byte",
    "lr",
    "gradient_norm",
    "peak_memory_gb",
    "tokens_per_second",
)
LARGEST = 3e38  # of a float32


class Events:
    def __init__(self, folder: Path, settings: Mapping[str, Any], step: int) -> None:
        """Keep what was logged up to `step`, where the run goes on."""
        # Under the old name, a TensorBoard that is running would not notice the new file.
        earlier = event_files(folder)
        number = int(earlier[-1].name.split(".")[3]) + 1 if earlier else 0
        self._path = folder / EVENTS.format(f"{number:06}")
        kept = [
            event for event in read_events(folder) if 0 < event.step <= step and _is_curve(event)
        ]
        flat = {
            k: v if isinstance(v, int | float | str) else json.dumps(v) for k, v in settings.items()
        }
        opening = [
            Event(wall_time=time.time(), file_version="brain.Event:2"),
            Event(wall_time=time.time(), summary=hparams_pb(flat, trial_id=folder.name)),
        ]
        with atomic(self._path) as draft:
            _append(draft, opening + kept)
        for file in earlier:
            file.unlink()
        self._last = {value.tag: event.step for event in kept for value in event.summary.value}

    def log(self, step: int, split: str, values: Mapping[str, Any]) -> None:
        """Add each curve's value, unless it has one at this step."""
        points = {f"{split}/{name}": values[name] for name in CURVES if name in values}
        summary = Summary()
        for tag, value in points.items():
            if self._last.get(tag, -1) < step:
                self._last[tag] = step
                summary.value.add(tag=tag, simple_value=math.inf if value > LARGEST else value)
        _append(self._path, [Event(wall_time=time.time(), step=step, summary=summary)])

    def log_text(self, step: int, tag: str, text: str) -> None:
        block = "".join(f"    {line}\n" for line in printable(text).split("\n"))  # not Markdown
        _append(self._path, [Event(wall_time=time.time(), step=step, summary=text_pb(tag, block))])


def _append(path: Path, events: list[Event]) -> None:
    with path.open("ab") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())


def _is_curve(event: Event) -> bool:
    """What is logged at the end is logged again at the new end."""
    return all(value.tag.startswith(("train/", "valid/")) for value in event.summary.value)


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
