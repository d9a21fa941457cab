"""The kernels of the counting caches: going through each context's occurrences in order."""

import numpy as np

from lmresearch.models.mixture.contexts import PRIME
from lmresearch.models.mixture.experts import ABSENT, UNIT
from lmresearch.support.kernels import int64, kernel

# An entry is a hash of a key above a position, so sorting puts a context's occurrences in order.
POSITION_BITS = 26
POSITION = (1 << POSITION_BITS) - 1
# What `count_continuations` gives for each position.
EXPERTS, FEATURES = ["counts", "recent counts", "latest"], 8


@kernel
def as_entries(keys: np.ndarray) -> np.ndarray:
    """In place."""
    for t in range(len(keys)):
        mixed = keys[t] * PRIME
        keys[t] = (mixed ^ mixed >> 31) * PRIME & ~POSITION | t
    return keys


@kernel
def with_tokens(entries: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """In place, each entry's position is replaced by the token there."""
    for i, entry in enumerate(entries):
        entries[i] = entry & ~POSITION | tokens[entry & POSITION]
    return entries


@kernel
def _log(count: int) -> int:
    """About 8 log2(count), read off the bits of a float."""
    return int64(np.float32(count).view(np.int32) >> 20) - 127 * 8


@kernel
def _first_from(index: np.ndarray, low: int, entry: int) -> int:
    """The first place from `low` on that holds at least `entry`. It is usually near."""
    stride = 1
    while low + stride <= len(index) and index[low + stride - 1] < entry:
        low, stride = low + stride, 2 * stride
    while stride > 1:
        stride //= 2
        if low + stride <= len(index) and index[low + stride - 1] < entry:
            low += stride
    return low


@kernel
def count_continuations(
    index: np.ndarray,
    tokens: np.ndarray,
    starts: np.ndarray,
    matches: np.ndarray,
    vocab_size: int,
    decay: float,
    p: np.ndarray,
    features: np.ndarray,
    distributions: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Fill in one context's `p` and `features`, going through each key's occurrences in order.

    `entries` are the scored text's, sorted, and `index` is the training text's, `with_tokens`.
    `starts` says where each position's text starts. `matches` holds the token that the longest
    match predicts; this context fills it in where it is still -1. Both, like the outputs, may
    cover the last positions only. For a single position, `distributions` (EXPERTS, vocab) gets
    what `p` would hold for each target; otherwise it has no columns.
    """
    in_train, in_text = np.zeros(vocab_size, np.int32), np.zeros(vocab_size, np.int32)
    weight = np.zeros(vocab_size)
    seen_in_train, seen_in_text = np.empty(vocab_size, np.int32), np.empty(vocab_size, np.int32)
    first_wanted, i, j = len(tokens) - len(starts), 0, 0
    while i < len(entries):
        key = entries[i] >> POSITION_BITS
        j = _first_from(index, j, key << POSITION_BITS)
        train_total, train_distinct, train_run, train_latest = 0, 0, 0, int64(-1)
        while j < len(index) and index[j] >> POSITION_BITS == key:
            token = index[j] & POSITION
            if not in_train[token]:
                seen_in_train[train_distinct] = token
                train_distinct += 1
            in_train[token] += 1
            train_run = train_run + 1 if token == train_latest else 1
            train_total, train_latest, j = train_total + 1, token, j + 1

        while i < len(entries) and entries[i] >> POSITION_BITS == key:  # once for each text
            total, distinct, run, latest = train_total, train_distinct, train_run, train_latest
            text_total, text_distinct, all_weight, next_weight, before = 0, 0, 0.0, 1.0, 0
            while i < len(entries) and entries[i] >> POSITION_BITS == key:
                t = entries[i] & POSITION
                token, row = int64(tokens[t]), t - first_wanted
                if row >= 0 and text_total and before < starts[row]:
                    break
                if row >= 0 and total:
                    if matches[row] < 0:
                        matches[row] = latest
                    match = matches[row]
                    p[row, 0] = (in_train[token] + in_text[token]) / total
                    p[row, 2] = token == latest
                    features[row, 0] = UNIT  # the context has occurred
                    features[row, 1] = _log(total + 1)  # how often
                    features[row, 2] = 3 * _log(min(distinct, 1024))  # with how many tokens
                    features[row, 3] = 3 * _log(min(run, 1024))  # the latest, in a row
                    # How far this context agrees with the longest match.
                    features[row, 4] = UNIT * (in_train[match] + in_text[match]) / total
                    features[row, 5] = UNIT * (latest == match)
                    if text_total:
                        p[row, 1] = weight[token] / all_weight
                        # How often it has occurred in this text, and how lately.
                        features[row, 6] = _log(text_total + 1) * 3 // 2
                        features[row, 7] = (_log(POSITION) - _log(t - before)) // 2
                    for w in range(distributions.shape[1]):
                        distributions[0, w] = (in_train[w] + in_text[w]) / total
                        distributions[1, w] = weight[w] / all_weight if text_total else ABSENT
                        distributions[2, w] = w == latest

                if not in_text[token]:
                    seen_in_text[text_distinct] = token
                    text_distinct, distinct = text_distinct + 1, distinct + (in_train[token] == 0)
                in_text[token] += 1
                run = run + 1 if token == latest else 1
                total, text_total, latest, before, i = total + 1, text_total + 1, token, t, i + 1
                # Each occurrence outweighs the one before, which spares decaying all the others.
                weight[token] += next_weight
                all_weight, next_weight = all_weight + next_weight, next_weight / decay
                if next_weight > 1e100:
                    for k in range(text_distinct):
                        weight[seen_in_text[k]] /= next_weight
                    all_weight, next_weight = all_weight / next_weight, 1.0
            for k in range(text_distinct):
                in_text[seen_in_text[k]], weight[seen_in_text[k]] = 0, 0.0
        for k in range(train_distinct):
            in_train[seen_in_train[k]] = 0
