"""`lmresearch resume`: going on with a run by its folder."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lmresearch.config.compose import parsed
from lmresearch.config.resolve import require_known, validated, with_full_paths
from lmresearch.models.estimator import estimator_of
from lmresearch.pipeline.identity import hashed_settings, identify
from lmresearch.pipeline.inheritance import inherited_by
from lmresearch.pipeline.relabel import relabel
from lmresearch.pipeline.train import Prepared, execute, prepare
from lmresearch.runs.events import event_files
from lmresearch.runs.folder import is_finished, locked
from lmresearch.runs.naming import claim, folder_of, typed_part
from lmresearch.runs.result import SPLITS, Parent, training_texts
from lmresearch.runs.run import Run
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.files import CHECKPOINT, digest
from lmresearch.support.importing import importable
from lmresearch.support.job import GENERAL, PATHS, Job

BUDGETS = {"trainer.max_steps", "trainer.max_epochs", "trainer.max_seconds"}
LABELS_AND_PATHS = {"name", "author", "tags", "metrics", *PATHS} - {"model.path"}


def resume(run: Run, overrides: Sequence[str]) -> Run:
    """In the run's own folder, unless `overrides` change a setting that decides the result."""
    changes = parsed(overrides)
    if changes.keys() <= LABELS_AND_PATHS and is_finished(run.folder):
        if changes:
            _relabel(run, changes)
        note(f"Already finished: {run.folder}")
        return Run(run.folder, run.trust)
    if "parts" in run.result or "identity" not in run.result:
        raise UserError(f"{run.folder} has no training to go on with. Start a new run with train.")
    with importable(run.job.folders):
        job = _changed(run, changes)
        prepared = prepare(job, inherited_by(job, run), trust=run.trust)
        _require_same_tokens(run, prepared)
        # Both jobs are read by today's code, so a setting that an upgrade has added is in both.
        before, now = estimator_of(_changed(run, {})), prepared.estimator
        old, new = ({"seed": e.job.seed * e.is_seeded} | hashed_settings(e) for e in (before, now))
        changed = {key for key in old.keys() & new.keys() if old[key] != new[key]}
        if now.job.target_parameters != before.job.target_parameters:
            changed.add("target_parameters")
        return execute(_forked(run, prepared, changed) if changed else _in_place(run, prepared))


def _relabel(run: Run, changes: dict[str, Any]) -> None:
    """This needs no estimator, so it also serves a mixture."""
    asked = replace(Job.of(changes | {"choices": {}}), components=run.job.components)
    if paths := {key.removeprefix("data."): changes[key] for key in changes.keys() & {*PATHS}}:
        asked = asked.with_components(with_full_paths(asked["data"].changed(**paths).checked()))
        moved = Run(run.folder, run.trust)
        moved.job = asked
        for split in "train", *SPLITS:
            moved.corpus_text(split)  # raises if it is another text
    relabel(run, asked)


def _changed(run: Run, changes: dict[str, Any]) -> Job:
    stored, result = run.job, dict(run.result)
    config: dict[str, Any] = stored.config() | {"output_dir": str(run.folder.resolve().parent)}
    config |= {key: result[key] for key in stored.labels}
    settings = [f"{g}.{key}" for g, part in stored.components.items() for key in part.parameters()]
    if groups := changes.keys() & {*stored.components, "init_from"}:
        raise UserError(f"A fork cannot choose another {min(groups)}. Start a new run with train.")
    require_known(changes, {*GENERAL, *settings} - {"dry_run"})
    for target in () if "metrics" in changes else stored.metrics:
        if (module := target.rpartition(".")[0]) not in run.trust:
            raise UserError(f"This run has the metric {target}. Add --trust {module} or metrics=[]")
    # A new budget stands alone.
    cleared = dict.fromkeys(BUDGETS) if BUDGETS & changes.keys() else {}
    for key, value in (cleared | changes).items():
        group, _, name = key.rpartition(".")
        (config[group] if group else config)[name] = value
    return validated(replace(Job.of(config, stored.folders), overridden=frozenset(changes)))


def _require_same_tokens(run: Run, prepared: Prepared) -> None:
    if prepared.result_fields["identity"]["texts"] != run.result["identity"]["texts"]:
        raise UserError(f"The corpus is not that of {run.folder}. Start a new run with train.")
    now = prepared.tokenized.tokenizer.tokens
    if (run.folder / CHECKPOINT).exists() and now.tolist() != run.tokenizer.tokens.tolist():
        raise UserError(
            f"The corpus no longer gives the tokens that {run.folder} was trained on. "
            "Resume it with the version that made it, or start a new run with train."
        )


def _in_place(run: Run, prepared: Prepared) -> Prepared:
    stored, now = run.result["identity"], prepared.result_fields["identity"]
    earlier = [*run.result.get("earlier_code", []), *{stored["code"]} - {now["code"]}]
    if earlier or now["run"] != stored["run"]:
        # Two versions of the code, or two kinds of hardware, made it, so it pools with no other.
        now |= {"run": stored["run"], "group": stored["run"]}
    prepared.result_fields["earlier_code"] = earlier
    return replace(prepared, folder=run.folder)


def _forked(run: Run, prepared: Prepared, changed: set[str]) -> Prepared:
    estimator, tokenized, stored = prepared.estimator, prepared.tokenized, run.result["identity"]
    try:
        fork = estimator.fork(run.folder, changed, tokenized.tokenizer, tokenized.train)
    except UserError as reason:
        raise UserError(f"Cannot fork {run.folder}: {reason}.") from None
    if finished := run.result["status"] == "finished":
        run.model  # noqa: B018  # loading it checks that this is the code that trained it
    # The forks of several seeds are pooled, if their parents were and had got equally far.
    group = digest([stored["group"], finished or fork.step])
    parent = Parent(run=run.folder.name, identity=stored["run"], step=fork.step, group=group)
    if earlier := training_texts(run.result)[:-1]:
        parent["texts"] = earlier
    assert prepared.corpus
    identity = identify(
        estimator, prepared.corpus, tokenized.tokenizer, tokenized.fingerprint, parent
    )
    job = replace(estimator.job, origin=f"{typed_part(run.folder, run.job)}-fork".lstrip("-"))
    with locked(folder := claim(folder_of(job, identity["run"]), job)):
        if not (folder / CHECKPOINT).exists():
            for file in event_files(run.folder)[-1:]:
                shutil.copyfile(file, folder / file.name)
            fork.write(folder)
    known = prepared.result_fields | {"identity": identity, "parent": parent}
    return replace(prepared, folder=folder, result_fields=known)
