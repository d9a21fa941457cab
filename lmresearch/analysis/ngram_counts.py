"""How an n-gram model gets from counts to a probability after one context."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lmresearch.analysis.inspection import encoded, part_of_kind, token_names, training_tokens
from lmresearch.models.ngram import Arpa, NGram
from lmresearch.runs.run import Run
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.tokenizers.base import EOS_NAME


def counts(
    run: Run, context: str = "", next_token: str | None = None, top: int = 10
) -> list[dict[str, Any]]:
    """A record for each history that ends `context`, which starts a line. The longest is first.

    Each has the `history`, whether it `is_stored`, its `count`, how many different tokens follow
    it (`continuations`), its `backoff` weight, and under `next` the likeliest tokens, or only
    `next_token`. Those have a `count`, the number of different tokens that came `before` that
    n-gram, a `probability`, and whether that `is_stored` or comes from backing off.
    """
    run = part_of_kind(run, lambda kind: issubclass(kind, NGram | Arpa), "n-grams")
    model: Any = run.model
    recent = np.append(model.eos, encoded(run, context))
    if not model.across_lines:
        recent = recent[np.flatnonzero(recent == model.eos)[-1] :]
    recent = recent[-model.order :]
    wanted = None if next_token is None else _one_token(run, next_token)
    space_joins_word = len(encoded(run, f" {context}")) <= len(encoded(run, context))
    if context[:1].strip() and space_joins_word and not run.tokenizer.drops_spaces:
        note("Note: this is the start of a line. For words inside one, begin with a space.")

    train = training_tokens(run)
    stream = None if train is None else np.append(train.dtype.type(model.eos), train)
    path, places, levels = model.backoff_path(recent), _places_after(stream, recent), []
    for length in range(min(model.order, len(recent) + 1)):
        if is_stored := (found := next(path, None)) is not None:
            stored, weight, p = found
        else:  # nothing was seen after this history, so the order below stands as it is
            stored, weight = recent[:0], 1.0
        tokens = np.argsort(-p, kind="stable")[:top] if wanted is None else wanted
        rows = [
            {"token": name, "probability": float(p[token]), "is_stored": bool(token in stored)}
            for token, name in zip(tokens, token_names(run.tokenizer, tokens), strict=True)
        ]
        level = {
            "order": length + 1,
            "history": token_names(run.tokenizer, recent[len(recent) - length :]),
            "is_stored": is_stored,
            "backoff": weight,
            "next": rows,
        }
        if stream is not None:
            at = next(places)
            level |= {"count": len(at), "continuations": len(np.unique(stream[at]))}
            for token, row in zip(tokens, rows, strict=True):
                starts = at[stream[at] == token] - length
                before = stream[starts[starts > 0] - 1]
                if length and recent[-length] == model.eos and not model.across_lines:
                    row |= {"count": len(starts), "before": None}  # nothing precedes a line
                else:
                    row |= {"count": len(starts), "before": len(np.unique(before))}
        levels.append(level)
    return levels[::-1]


def _one_token(run: Run, name: str) -> np.ndarray:
    """By the name that is printed for it, or as a word inside a line."""
    if name == EOS_NAME:
        return np.array([run.tokenizer.eos])
    name = name.replace("␣", " ")
    for ids in (as_typed := encoded(run, name)), encoded(run, f" {name}"):
        if len(ids) == 1:
            return ids
    pieces = " | ".join(token_names(run.tokenizer, as_typed))
    raise UserError(f"--next must be one token, and this run cuts it into: {pieces}")


def _places_after(stream: Any, recent: np.ndarray) -> Iterator[np.ndarray]:
    """The positions in `stream` that follow the last 0, 1, 2, ... tokens of `recent`."""
    places = np.arange(1, len(stream))
    yield places
    for back, token in enumerate(recent[::-1], 1):
        places = places[places >= back]
        places = places[stream[places - back] == token]
        yield places
