"""Embeddings for TensorBoard's projector."""

from pathlib import Path

import numpy as np

from lmresearch.support.files import atomic
from lmresearch.support.strings import Strings
from lmresearch.tokenizers.base import display_name

MAX_POINTS = 10_000  # the projector slows to a crawl beyond this


def write_projector(folder: Path, vectors: np.ndarray, tokens: Strings) -> None:
    vectors = vectors[:MAX_POINTS].astype("<f4")
    names = map(display_name, tokens[:MAX_POINTS].tolist())
    labels = (repr(name)[1:-1].replace(" ", "␣") or "∅" for name in names)
    config = (
        'embeddings { tensor_name: "embedding" tensor_path: "projector.bytes" '
        f'metadata_path: "projector.tsv" tensor_shape: {[*vectors.shape]} }}\n'
    )
    files = {
        "projector.bytes": vectors.tobytes(),
        "projector.tsv": "".join(f"{label}\n" for label in labels).encode(),
        "projector_config.pbtxt": config.encode(),
    }
    for name, content in files.items():
        with atomic(folder / name) as draft:
            draft.write_bytes(content)
