"""Whether a difference between runs may be one of size or compute, and not of kind."""

from collections.abc import Mapping, Sequence
from typing import Any

from lmresearch.support.console import compact

MUCH = 2.0  # the largest over the smallest
RESOURCES = {"parameters": "parameters", "train_flops": "training FLOPs"}


def imbalance(results: Sequence[Mapping[str, Any]]) -> list[str]:
    """A sentence for each resource in which these results differ much."""
    notes = []
    for key, name in RESOURCES.items():
        values = [result[key] for result in results if result.get(key)]
        if values and (most := max(values)) >= MUCH * (least := min(values)):
            ratio = f"{most / least:.1f}" if most < 10 * least else f"{most / least:,.0f}"
            notes.append(
                f"These models differ {ratio}-fold in {name}, from {compact(least)} to "
                f"{compact(most)}."
            )
    return notes
