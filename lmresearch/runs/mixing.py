"""`lmresearch mix`: a new run from others, by their stored bits, so without the corpus."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lmresearch.evaluation.evaluator import Blocks, Score, text_metrics
from lmresearch.models.mixture import describe_mixture, fit_weights, mixed
from lmresearch.runs import identity
from lmresearch.runs.events import Events
from lmresearch.runs.execution import SPLITS, exclusive, outline, run_folder, write_config
from lmresearch.runs.job import General, Job
from lmresearch.runs.options import Option
from lmresearch.runs.result import BITS, FITTED, RESULT, checksums, is_finished, read_result
from lmresearch.runs.run import MIXTURE, Run
from lmresearch.runs.token_cache import save_arrays
from lmresearch.support.errors import UserError
from lmresearch.support.files import CHECKPOINT, atomic, write_json

INHERITED = "vocab_size", "tokenizer_sha256", "train_text", "environment"
NOT_COPIED = shutil.ignore_patterns(CHECKPOINT, "events.*", "projector*", ".*")


def mix(parts: Sequence[Run], output_dir: str | Path, name: str | None) -> Run:
    _require_alike(parts)
    first, results = parts[0], [part.result for part in parts]
    began, stored = time.perf_counter(), [part.stored_bits for part in parts]
    each = {split: -np.stack([bits[f"{split}.token_bits"] for bits in stored]) for split in SPLITS}
    weights = fit_weights(each["valid"])
    seconds = time.perf_counter() - began

    model = Option("model", "mixture", MIXTURE, {"parts": "+".join(r["model"] for r in results)})
    options = {"data": first.job["data"], "tokenizer": first.job["tokenizer"], "model": model}
    job = Job(options, General(name=name, seed=first.result["seed"], output_dir=str(output_dir)))
    code = identity.code_hash(identity.COUNTING, [])
    hashes = {
        key: identity.digest(
            [key != "settings" and code, sorted(r["identity"][key] for r in results)]
        )
        for key in first.result["identity"]
    }
    result: dict[str, Any] = outline(job, "finished") | {
        **{key: first.result[key] for key in INHERITED},
        **describe_mixture(results, weights),
        "parameters": sum(r["parameters"] for r in results),
        "train_tokens": _total([r["train_tokens"] for r in results]),
        "train_seconds": _total([seconds, *(r["train_seconds"] for r in results)]),
        "is_seeded": any(r["is_seeded"] for r in results),
        "parts": [part.folder.resolve().name for part in parts],
        "identity": hashes,
        "parent": None,
    }
    folder = run_folder(job, hashes["run"])
    with exclusive(folder):
        copies = [folder / f"part-{i}" for i in range(len(parts))]
        if not all(map(is_finished, [folder, *copies])):
            for part, copy in zip(parts, copies, strict=True):
                with atomic(copy) as draft:
                    shutil.copytree(
                        part.folder, draft, ignore=NOT_COPIED, copy_function=shutil.copyfile
                    )
            for file in FITTED:
                shutil.copyfile(first.folder / file, folder / file)
            arrays, curves = dict(stored[0]), Events(folder, job.flat_settings(), 0)
            for split in SPLITS:
                bits, known = -mixed(each[split], weights), first.result[split]
                result[split] = {k: known[k] for k in ("unknown_rate", "text_sha256")} | {
                    **text_metrics(bits, known["residual_bits"], known["bytes"]),
                    "train_overlap": max(r[split]["train_overlap"] for r in results),
                }
                blocks = Blocks(*(stored[0][f"{split}.block_{key}"] for key in Blocks._fields))
                arrays |= Score(result[split], bits, blocks).arrays(split)
                curves.log(0, split, result[split])
            save_arrays(folder / BITS, arrays)
            write_config(folder, job)
            write_json(folder / RESULT, result | {"checksums": checksums(folder)})
        elif name:
            write_json(folder / RESULT, read_result(folder) | {"name": name})
    return Run(folder, first.trust)


def _require_alike(parts: Sequence[Run]) -> None:
    if len(parts) < 2:
        raise UserError("A mixture needs at least two runs.")
    for part in parts:
        if part.result["status"] != "finished":
            raise UserError(f"{part.folder} is {part.result['status']}. Only finished runs mix.")
        if not is_finished(part.folder):
            raise UserError(f"{part.folder} is damaged. Train it again.")

    def traits(run: Run) -> dict[str, Any]:
        return {
            "fitted tokenizers": (run.result["tokenizer_sha256"], run.job["tokenizer"].target),
            "held-out texts": [
                (run.result[s]["text_sha256"], run.result[s]["tokens"]) for s in SPLITS
            ],
            "training texts": run.result["train_text"],
        }

    for part in parts[1:]:
        for trait, value in traits(part).items():
            if value != traits(parts[0])[trait]:
                raise UserError(
                    f"{parts[0].folder} and {part.folder} have different {trait}. "
                    "Train both with the same data and tokenizer settings."
                )


def _total(values: list[Any]) -> Any:
    return None if None in values else sum(values)
