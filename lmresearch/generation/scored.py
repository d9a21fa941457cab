"""A batch of scored lines."""

from typing import NamedTuple

import numpy as np

from lmresearch.corpus import Block


class Scored(NamedTuple):
    """Line i is scored over the tokens from `starts[i]` to `ends[i]`."""

    block: Block  # each line after its prompt
    is_by_line: bool  # false if a prompt of several lines was read as one text
    ids: np.ndarray
    bits: np.ndarray
    residual_bits: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    byte_ends: np.ndarray  # of each line in the block
    sizes: np.ndarray  # of each line in bytes, with its line end and without the prompt

    def by_line(self, values: np.ndarray) -> np.ndarray:
        edges = np.stack([self.starts, self.ends], axis=1).ravel()
        return np.add.reduceat(values, edges[:-1])[::2]
