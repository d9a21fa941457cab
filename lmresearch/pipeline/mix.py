"""`lmresearch mix`: a new run from finished ones. Runs of one text need no corpus."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np

from lmresearch.corpus import Text
from lmresearch.evaluation.metrics import METRICS, Blocks, Score
from lmresearch.evaluation.overlap import Passages
from lmresearch.models import TrainingData
from lmresearch.models.mixture import Mixture
from lmresearch.pipeline.relabel import relabel
from lmresearch.pipeline.source_code import code_hash
from lmresearch.pipeline.train import record
from lmresearch.runs.events import Events
from lmresearch.runs.folder import FITTED, PASSAGES, is_finished, locked, writing
from lmresearch.runs.naming import claim, folder_of
from lmresearch.runs.result import SPLITS
from lmresearch.runs.run import Run
from lmresearch.support.component import ComponentConfig
from lmresearch.support.errors import UserError
from lmresearch.support.files import digest, save_arrays
from lmresearch.support.job import Job

TOO_FEW = "A mixture needs at least two runs, or one with --cache."
INHERITED = "tokenizer_sha256", "train_text", "environment"
CACHED_BYTES = 1 << 28  # of the end of the training text; it gives more tokens than a cache covers


def mix(
    parts: Sequence[Run], output_dir: str | Path, name: str | None, cache: bool, dynamic: bool
) -> Run:
    if not parts:
        raise UserError(TOO_FEW)
    _require_alike(parts)
    job = Mixture.resolve(_job(parts, output_dir, name, cache, dynamic))
    mixture, code = Mixture.of(job), code_hash([Mixture, Score])
    if len(parts) < mixture.fewest_parts:
        raise UserError(TOO_FEW)
    if mixture.cache and any(part.result["protocol"].get("adaptive") for part in parts):
        # Its gate has seen all the validation text, which would flatter the new run's score.
        raise UserError("One of these runs has caches already. Give --cache its parts instead.")
    mixture.mixing.require_suitable([part.job for part in parts])

    first, results = parts[0], [dict[str, Any](part.result) for part in parts]
    # The order of the runs matters only through the first one's texts.
    shared = [mixture.cache, mixture.dynamic, _texts(first)]
    identity = {}
    for key in results[0]["identity"]:
        of_parts = sorted(result["identity"][key] for result in results)
        identity[key] = digest([of_parts, shared, None if key == "settings" else code])
    # Two runs of one identity may differ, as under a budget in seconds.
    identity["run"] = digest([identity["run"], sorted(r["valid"]["bits"] or 0 for r in results)])
    known = {key: results[0][key] for key in INHERITED} | {"identity": identity, "parent": None}
    with locked(folder := claim(folder_of(job, identity["run"]), job)):
        if is_finished(folder):
            relabel(Run(folder), job)
        else:
            with writing(folder, job, known) as result:
                result |= _fit_and_score(mixture, parts, folder)
    folders = tuple(*part.job.folders for part in parts)
    return Run(folder, [*part.trust for part in parts], folders, first.device)


def _job(
    parts: Sequence[Run], output_dir: str | Path, name: str | None, cache: bool, dynamic: bool
) -> Job:
    """With the first run's text, tokenizer and seed."""
    first, label = parts[0], "+".join(part.result["model"] for part in parts)
    settings = {"parts": label, "cache": cache, "dynamic": dynamic}
    model = ComponentConfig("model", "mixture", "lmresearch.models.mixture.Mixture", settings)
    data = first.job["data"]
    if any(part.job.by_line for part in parts):
        data = data.changed(context="line")
    return Job(
        components={"data": data, "tokenizer": first.job["tokenizer"], "model": model},
        overridden=frozenset(f"model.{key}" for key, value in settings.items() if value),
        name=name,
        seed=first.result["seed"],
        output_dir=str(output_dir),
    )


class OnOtherText(Run):
    """A run whose held-out bits are those of another run's texts."""

    def __init__(self, run: Run, owner: Run) -> None:
        super().__init__(run.folder, run.trust, run.job.folders, run.device)
        self._owner = owner

    @cached_property
    def stored_bits(self) -> dict[str, np.ndarray]:
        bits = {s: -self.model.log2_probabilities(_tokens(self._owner, s)) for s in SPLITS}
        return {f"{split}.token_bits": values for split, values in bits.items()}


def _fit_and_score(mixture: Mixture, parts: Sequence[Run], folder: Path) -> dict[str, Any]:
    """The texts are the first run's."""
    first = parts[0]
    alike = [part for part in parts if _texts(part) == _texts(first)]
    # Parts from different releases may code the dropped text differently. Take the shortest code.
    best = min(alike, key=lambda part: part.result["valid"]["residual_bits"])
    for file in (name for name in FITTED if (best.folder / name).exists()):  # format 1 has fewer
        shutil.copyfile(best.folder / file, folder / file)
    if seen := [part.passages for part in parts if part.passages]:
        save_arrays(folder / PASSAGES, reduce(Passages.union, seen).state())
    parts = [p if _held_out(p) == _held_out(first) else OnOtherText(p, best) for p in parts]
    valid = _stored_score(best, "valid")
    log = Events(folder, mixture.job, METRICS, lambda bits: replace(valid, token_bits=bits))
    data = None
    if mixture.cache:
        data = TrainingData(best.tokenizer, _tokens(best, "train"), _tokens(best, "valid"))
    fitted = mixture.mixing.fit(parts, folder, data)
    bits = {**fitted.token_bits}
    if "test" not in bits:
        bits["test"] = -fitted.model.log2_probabilities(_tokens(best, "test"))
    scores = {s: replace(_stored_score(best, s), token_bits=bits[s]) for s in SPLITS}
    overlaps = [max(_overlap(part, best, split) for part in parts) for split in SPLITS]
    return record(fitted, scores, overlaps, [*METRICS], folder, log)


def _overlap(part: Run, owner: Run, split: str) -> float:
    """How much of the owner's held-out text the part was trained on."""
    if _held_out(part) == _held_out(owner):
        return _metrics(part, split)["train_overlap"]
    return part.overlap(_text(owner, split)) or 0.0


def _text(run: Run, split: str) -> Text:
    return run.required_text(split, "This mixture")


def _tokens(run: Run, split: str) -> np.ndarray:
    text, tokenizer = _text(run, split), run.tokenizer
    if split == "train" and text.size > CACHED_BYTES:
        text = text.select([(text.next_cut(text.size - CACHED_BYTES), text.size)])
    ids = tokenizer.encode_text(text)
    return ids if split == "train" else ids.astype(np.int32)


def _metrics(run: Run, split: str) -> Any:
    return run.result.get(split)


def _held_out(run: Run) -> list[tuple[str, int]]:
    return [(_metrics(run, s)["text_sha256"], _metrics(run, s)["tokens"]) for s in SPLITS]


def _texts(run: Run) -> list[Any]:
    return [run.result["train_text"], *_held_out(run)]


def _stored_score(run: Run, split: str) -> Score:
    """Without the ids, which a run does not store."""
    arrays, metrics = run.stored_bits, _metrics(run, split)
    blocks = Blocks(*(arrays[f"{split}.block_{key}"] for key in Blocks._fields))
    of_text = {
        key: metrics[key] for key in ("residual_bits", "bytes", "unknown_rate", "text_sha256")
    }
    return Score(np.zeros(0, np.int32), arrays[f"{split}.token_bits"], **of_text, blocks=blocks)


def _require_alike(parts: Sequence[Run]) -> None:
    for part in parts:
        if part.result["status"] != "finished":
            raise UserError(f"{part.folder} is {part.result['status']}. Only finished runs mix.")
        if not is_finished(part.folder):
            raise UserError(f"{part.folder} is damaged. Train it again.")

    def tokenizer(run: Run) -> tuple[str, str]:
        return run.result["tokenizer_sha256"], run.job["tokenizer"].target

    for part in parts[1:]:
        if tokenizer(part) != tokenizer(parts[0]):
            raise UserError(
                f"{parts[0].folder} and {part.folder} have different fitted tokenizers. Train one "
                "again with tokenizer=stored tokenizer.run=OTHER, and the same data.context."
            )
