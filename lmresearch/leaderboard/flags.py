"""What a reader should know before comparing a row with the others on its board."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from lmresearch.leaderboard.entries import Entry
from lmresearch.runs.result import Result

OVERLAP_FLAGGED = 0.05  # blank lines and headings repeat in any text
FLAGS = {
    "tokens": "its tokens are not those of most rows, so their perplexities cannot be compared",
    "text": "trained on other text than most rows, or on text that is not known",
    "reading": "reads the file otherwise than most rows, as in keeping the blanks at line ends",
    "hardware": "its time was taken on other hardware than that of most rows, or on several",
    "overlap": f"over {OVERLAP_FLAGGED:.0%} of the held-out bytes are in lines seen in training",
    "zeros": "gives some tokens probability 0, which takes infinitely many bits",
    "fitted": "has settings fitted on the validation text, which flatters its validation score",
    "one-seed": "a neural model with one seed: an interval with it covers the text only",
    "fork": "went on from another run's checkpoint, so its settings do not tell its whole training",
    "parent-weights": "a fork that never beat its parent, so these are its parent's weights",
    "code": "another row has the same settings, and was made by other code",
}

Group = list[Entry]  # the seeds of one row


def has_parents_weights(result: Result) -> bool:
    parent = result.get("parent")
    return bool(parent and result.get("best_step", 0) <= parent["step"])


def flags_of(groups: list[Group], reference: Group, split: str) -> list[list[str]]:
    """For each row. A mixture has its parts' flags too."""

    def results(group: Group) -> list[Result]:
        return [*(entry.result, *entry.parts) for entry in group]

    def odd(values_of: Callable[[Group], set[Hashable]], tie_goes_to: Group | None) -> list[bool]:
        """Whether each row has other values than the commonest. None is never common."""
        each = [frozenset(values_of(group)) for group in groups]
        counts = Counter(values for values in each if len(values) == 1 and None not in values)
        usual = [values for values, count in counts.items() if count == max(counts.values())]
        if len(usual) > 1:
            usual = (
                [v for v in usual if v == values_of(tie_goes_to)] or usual[:1]
                if tie_goes_to
                else []
            )
        return [values not in usual for values in each]

    def trained_on(group: Group) -> set[Hashable]:
        return {
            None if r["train_tokens"] is None else r["train_text"]["sha256"] for r in results(group)
        }

    def hardware(group: Group) -> set[Hashable]:
        return {
            (r["environment"]["device_name"], r["environment"]["threads"]) for r in results(group)
        }

    compared = {
        "tokens": odd(lambda group: {group[0].result["tokenizer_sha256"]}, reference),
        "text": odd(trained_on, None),  # in a tie, either side may have the advantage
        "reading": odd(lambda group: {group[0].metrics[split]["text_sha256"]}, reference),
        "hardware": odd(hardware, reference),
    }
    versions = defaultdict(set)
    for result in [*results(group) for group in groups]:
        versions[result["identity"]["settings"]].add(result["identity"]["group"])

    def flags(row: int, group: Group) -> list[str]:
        first, scored, every = group[0].result, group[0].metrics[split], results(group)
        overlap = max(first["valid"]["train_overlap"], first["test"]["train_overlap"])
        is_valid = scored["text_sha256"] == first["valid"]["text_sha256"]
        raised = {flag: rows[row] for flag, rows in compared.items()} | {
            "overlap": overlap > OVERLAP_FLAGGED
            if split == "valid"
            else scored["text_sha256"] in trained_on(group),
            "zeros": any(m.get("zero_probability_tokens") for m in group[0].metrics.values()),
            "fitted": is_valid and bool(first.get("fitted_on_valid")),
            "one-seed": len(group) == 1 and bool(first.get("is_seeded")),
            "fork": any(result.get("parent") for result in every),
            "parent-weights": any(map(has_parents_weights, every)),
            "code": any(len(versions[result["identity"]["settings"]]) > 1 for result in every),
        }
        return [flag for flag in FLAGS if raised[flag]]

    return [flags(row, group) for row, group in enumerate(groups)]
