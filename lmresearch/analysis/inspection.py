"""A run's vocabulary, merges and embeddings, as records."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lmresearch.models.estimator import Estimator, estimator_class
from lmresearch.runs.run import Run
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.tokenizers import BPE, Tokenizer
from lmresearch.tokenizers.base import display_name

LONGEST_TEXT = 2000  # characters that `merges` takes; it lists the whole text after each merge


def vocabulary(run: Run, text: str | None = None) -> list[dict[str, Any]]:
    """`id`, `token` and `count` in the training text: for all tokens, or for those of `text`."""
    tokenizer, train = run.tokenizer, training_tokens(run)
    ids = np.arange(tokenizer.vocab_size) if text is None else encoded(run, text)
    counts = [None] * len(ids)
    if train is not None:
        counts = np.bincount(train, minlength=tokenizer.vocab_size)[ids].tolist()
    columns = zip(ids.tolist(), token_names(tokenizer, ids), counts, strict=True)
    return [{"id": i, "token": name, "count": count} for i, name, count in columns]


def merges(run: Run, text: str | None = None) -> list[dict[str, Any]]:
    """BPE's merges in order: `rank`, `left`, `right` and `token`.

    With `text`, only those that apply to it, each with the text's `pieces` after it.
    """
    if not isinstance(tokenizer := run.tokenizer, BPE):
        raise UserError(
            f"Merges are those of tokenizer=bpe, and this run has tokenizer="
            f"{run.result['tokenizer']}. To see how it cuts a text: inspect RUN vocabulary TEXT"
        )
    pairs = tokenizer.merges.tolist()
    names = token_names(tokenizer, np.arange(tokenizer.vocab_size))
    first_id = tokenizer.vocab_size - len(pairs)

    def record(token: int) -> dict[str, Any]:
        left, right = (names[part] for part in pairs[token - first_id])
        return {"rank": token - first_id + 1, "left": left, "right": right, "token": names[token]}

    if text is None:
        return [*map(record, range(first_id, tokenizer.vocab_size))]
    if len(text) > LONGEST_TEXT:
        raise UserError(f"inspect merges takes up to {LONGEST_TEXT:,} characters.")
    # Undo the merges from the last to the first.
    ids, steps = encoded(run, text).tolist(), []
    while (last := max(ids, default=0)) >= first_id:
        steps.append(record(last) | {"pieces": [names[i] for i in ids]})
        ids = [*(pairs[i - first_id] if i == last else [i]) for i in ids]
    start = {"rank": 0, "left": "", "right": "", "token": "", "pieces": [names[i] for i in ids]}
    return [start, *reversed(steps)]


def neighbours(run: Run, word: str, top: int = 10) -> list[dict[str, Any]]:
    """The tokens whose embeddings are nearest to the word's: `token` and cosine `similarity`."""
    model: Any = part_of_kind(run, lambda kind: kind.is_network, "embeddings").model
    tokenizer, word = run.tokenizer, word.strip()
    # Inside a line, a word has a space before it, which a subword token may hold.
    spaced, bare = encoded(run, f" {word}"), encoded(run, word)
    ids = min(spaced, bare, key=len)
    if not len(ids) or (tokenizer.unk in ids and word != "<unk>"):
        raise UserError(f'"{word}" is not in the vocabulary, which inspect RUN vocabulary lists.')
    if len(ids) > 1:
        note(f"Note: using the mean of its tokens, {' | '.join(token_names(tokenizer, ids))}.")
    vectors = model.body.embedding.weight.detach().cpu().numpy()
    target = vectors[ids].mean(0)
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(target)
    similarity = vectors @ target / np.maximum(lengths, 1e-30)
    order = np.argsort(-similarity, kind="stable")
    nearest = order[~np.isin(order, ids)][:top]
    names = token_names(tokenizer, nearest)
    return [
        {"token": name, "similarity": value}
        for name, value in zip(names, similarity[nearest].tolist(), strict=True)
    ]


def part_of_kind(run: Run, is_wanted: Callable[[type[Estimator]], bool], needed: str) -> Run:
    """The run itself or, in a mixture, the first part whose estimator `is_wanted`."""

    def candidates(whole: Run) -> Iterator[Run]:
        yield whole
        for i in range(len(whole.result.get("parts", ()))):
            yield from candidates(whole.part(f"part-{i}"))

    for part in candidates(run):
        if is_wanted(estimator_class(part.job["model"])):
            if part is not run:
                note(f"Note: this is the mixture's {part.folder.name}, {part.result['model']}.")
            return part
    raise UserError(f"{run.folder} has no {needed}: it is model={run.result['model']}.")


def training_tokens(run: Run) -> np.ndarray | None:
    """A run stores no counts, so they are taken from the corpus, if that is still there."""
    if run.result["train_tokens"] is None:  # it was made elsewhere, from other text
        return None
    try:
        return run.tokenizer.encode_text(run.corpus_text("train"))
    except UserError as error:
        note(f"Note: counts need the corpus. {error}")
        return None


def token_names(tokenizer: Tokenizer, ids: np.ndarray) -> list[str]:
    return [*map(display_name, tokenizer.tokens[np.asarray(ids, np.int64)].tolist())]


def encoded(run: Run, text: str) -> np.ndarray:
    return np.array(run.tokenizer.encode(run.normalised(text)), np.int64)
