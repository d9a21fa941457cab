"""Where the texts and lines of a token stream start, and whether its ids are known."""

import numpy as np


def line_spans(tokens: np.ndarray, eos: int) -> tuple[np.ndarray, np.ndarray]:
    """The start and the end of each line."""
    edges = np.r_[0, np.flatnonzero(tokens[:-1] == eos) + 1, len(tokens)]
    return edges[:-1], edges[1:]


def text_spans(tokens: np.ndarray, eos: int, by_line: bool) -> tuple[np.ndarray, np.ndarray]:
    """The start and the end of each text: the whole stream or, with `by_line`, each line."""
    return line_spans(tokens, eos) if by_line else (np.array([0]), np.array([len(tokens)]))


def text_starts(tokens: np.ndarray, eos: int, by_line: bool) -> np.ndarray:
    """For each position, where its text starts."""
    starts, ends = text_spans(tokens, eos, by_line)
    return np.repeat(starts, ends - starts)


def require_known_ids(tokens: np.ndarray, vocab_size: int) -> None:
    """For models whose kernels check no bounds."""
    if len(tokens) and not 0 <= tokens.min() <= tokens.max() < vocab_size:
        raise ValueError(f"token ids must lie between 0 and {vocab_size - 1}")
