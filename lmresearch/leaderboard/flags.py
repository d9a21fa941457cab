"""What a reader should know before comparing a row with the others on its board."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

from lmresearch.evaluation.metrics import HIGH_OVERLAP
from lmresearch.leaderboard.entries import Entry
from lmresearch.runs.result import Result, training_texts

FLAGS = {
    "tokens": "its tokens are not those of most rows, so their perplexities cannot be compared",
    "text": "trained on other text than most rows, or on text that is not known",
    "reading": "scored other text of the file than most rows: another field, or untidied lines",
    "hardware": "its time was taken on other hardware than that of most rows, or on several",
    "overlap": f"over {HIGH_OVERLAP:.0%} of the scored text's passages were seen in training",
    "unchecked": "cannot tell whether it was trained on this text",
    "zeros": "gives some tokens probability 0, which takes infinitely many bits",
    "adaptive": "learns from the text that it scores, which the rows without this flag do not",
    "fitted": "has settings fitted on the validation text, which flatters its validation score",
    "one-seed": "a neural model with one seed: an interval with it covers the text only",
    "fork": "went on from another run's checkpoint, so its settings do not tell its whole training",
    "fine-tuned": "started from another run's weights, whose cost in training is not counted",
    "parent-weights": "a fork that never beat its parent, so these are its parent's weights",
    "old-speller": "stored in format 1, which pays more than other rows to spell unknown words",
    "code": "another row has the same settings, and was made by other code",
}

Group = list[Entry]  # the seeds of one row


def has_parents_weights(result: Result) -> bool:
    parent = result.get("parent")
    return bool(parent and result.get("best_step", 0) <= parent["step"])


def _is_fork(result: Result) -> bool:
    """Under `init_from`, a run has a parent too, but its steps start at 0."""
    parent = result.get("parent")
    return bool(parent and parent["step"])


def _results(group: Group) -> list[Result]:
    return [*(entry.result, *entry.parts) for entry in group]


def _hardware(result: Result) -> Hashable:
    return result["environment"]["device_name"], result["environment"]["threads"]


def _odd(values: list[set[Any]], ties_are_odd: bool = False) -> list[bool]:
    """Whether each row's values are not the one that most rows have. None is never usual.

    Of equally common values, the best row's is the usual one.
    """
    single = [*row for row in values if len(row) == 1 and None not in row]
    commonest = Counter(single).most_common(2)
    is_tie = len(commonest) == 2 and commonest[0][1] == commonest[1][1]
    usual = {commonest[0][0]} if commonest and not (is_tie and ties_are_odd) else set()
    return [row != usual for row in values]


def flags_of(groups: list[Group], split: str) -> list[list[str]]:
    """For each row, the best first. A mixture has its parts' flags too."""
    trained_on = [{*entry.training_texts for entry in group} for group in groups]
    compared = {
        "tokens": _odd([{group[0].result["tokenizer_sha256"]} for group in groups]),
        "text": _odd(trained_on, ties_are_odd=True),  # either side may have the advantage
        "reading": _odd([{group[0].metrics[split]["text_sha256"]} for group in groups]),
        "hardware": _odd([{*map(_hardware, _results(group))} for group in groups]),
    }
    sources = [group[0].parts or [group[0].result] for group in groups]
    has_old_speller = [all(r["format_version"] == 1 for r in results) for results in sources]
    versions = defaultdict(set)
    for result in [*_results(group) for group in groups]:
        versions[result["identity"]["settings"]].add(result["identity"]["group"])

    def flags(row: int, group: Group) -> list[str]:
        first, scored, every = group[0].result, group[0].metrics[split], _results(group)
        overlap = scored["train_overlap"]
        if split == "valid":
            overlap = max(overlap, first["test"]["train_overlap"])
        is_valid = scored["text_sha256"] == first["valid"]["text_sha256"]
        raised = {flag: rows[row] for flag, rows in compared.items()} | {
            "overlap": (overlap or 0) > HIGH_OVERLAP,
            "unchecked": overlap is None,
            "zeros": any(m.get("zero_probability_tokens") for m in group[0].metrics.values()),
            "adaptive": bool(first["protocol"].get("adaptive")),
            "fitted": is_valid and any(result.get("fitted_on_valid") for result in every),
            "one-seed": len(group) == 1 and bool(first.get("is_seeded")),
            "fork": any(map(_is_fork, every)),
            "fine-tuned": any(len(training_texts(result)) > 1 for result in every),
            "parent-weights": any(map(has_parents_weights, every)),
            "old-speller": has_old_speller[row]
            and not all(has_old_speller)
            and scored["unknown_rate"] > 0,
            "code": any(len(versions[result["identity"]["settings"]]) > 1 for result in every),
        }
        return [flag for flag in FLAGS if raised[flag]]

    return [flags(row, group) for row, group in enumerate(groups)]
