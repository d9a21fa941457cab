"""Fitted tokenizers and training tokens, kept by content and shared between jobs."""

import hashlib
import json
import math
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from lmresearch.corpus import Block, Text
from lmresearch.evaluation import Residual
from lmresearch.evaluation.overlap import Passages
from lmresearch.models import Estimator
from lmresearch.pipeline.identity import classes_of, hashed_settings
from lmresearch.pipeline.inheritance import Inherited
from lmresearch.pipeline.source_code import code_hash
from lmresearch.runs.folder import FITTED, LEXICON, PASSAGES, RESIDUAL, TOKENIZER
from lmresearch.support.errors import UserError
from lmresearch.support.files import (
    atomic,
    cache_folder,
    checksum,
    digest,
    load_arrays,
    remove,
    save_arrays,
    write_json,
)
from lmresearch.support.kernels import frozen
from lmresearch.support.machine import parallel_map
from lmresearch.tokenizers import Encoding, Tokenizer
from lmresearch.tokenizers.lexicon import Lexicon

TOKENS = "train.bin"
RESIDUAL_BYTES = 100_000_000  # of the training text, at most, that the residual code learns from


@dataclass(frozen=True)
class Tokenized:
    tokenizer: Tokenizer
    fingerprint: str  # of what decides the tokenizer, besides its settings and the text
    residual: Residual
    passages: Passages
    train: np.ndarray  # memory-mapped
    folder: Path

    @property
    def sha256(self) -> str:
        """Equal for two tokenizers only if their ids mean the same."""
        with (self.folder / TOKENIZER).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def copy_to(self, run: Path) -> None:
        """The tokenizer comes last, so a run that has it has the rest."""
        with atomic(run / PASSAGES, sync=True) as draft:
            save_arrays(draft, self.passages.state())
        for name in RESIDUAL, LEXICON, TOKENIZER:
            with atomic(run / name, sync=True) as draft:
                shutil.copyfile(self.folder / name, draft)


def tokenize(estimator: Estimator, text: Text, inherited: Inherited) -> Tokenized:
    """Fit or inherit the job's tokenizer and encode `text`, unless the cache holds the outcome."""
    tokenizer, stored = estimator.job["tokenizer"].build(Tokenizer), inherited.tokenizer
    fingerprint = _state_hash(stored) if stored else tokenizer.fingerprint()
    settings, classes = hashed_settings(estimator), [type(tokenizer), Residual, Lexicon, Passages]
    if type(estimator).fit_tokenizer is Estimator.fit_tokenizer:
        settings = {key: value for key, value in settings.items() if key.startswith("tokenizer")}
    else:  # the model has a say in the vocabulary
        settings, classes = settings | estimator.fingerprint(), classes_of(estimator)
    by_line = estimator.job.by_line
    key = digest([settings, text.sha256, fingerprint, by_line, code_hash(classes)])
    folder = cache_folder() / "tokens" / key[:32]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if _is_intact(folder):
            tokenizer.restore(load_arrays(folder / TOKENIZER))
            residual = Residual.restore(load_arrays(folder / RESIDUAL))
        else:
            for abandoned in folder.parent.glob(f".{folder.name}.*"):
                remove(abandoned)
            if stored:
                tokenizer.restore(stored)
            else:
                estimator.fit_tokenizer(tokenizer, text)
            tokenizer = tokenizer.linewise if by_line else tokenizer
            with atomic(folder) as draft:
                draft.mkdir()
                residual = _write(tokenizer, text, draft)
        train = frozen(np.memmap(folder / TOKENS, tokenizer.id_type, "r"))
        passages = Passages.restore(load_arrays(folder / PASSAGES))
    passages = passages.union(inherited.passages) if inherited.passages else passages
    return Tokenized(tokenizer, fingerprint, residual, passages, train, folder)


def _state_hash(state: Mapping[str, np.ndarray]) -> str:
    return digest({name: hashlib.sha256(x.tobytes()).hexdigest() for name, x in state.items()})


def _write(tokenizer: Tokenizer, text: Text, folder: Path) -> Residual:
    """One pass over the text, in which memory does not grow with it."""
    share, every = Passages.share_for(text), math.ceil(len(text) / RESIDUAL_BYTES)

    def encode(numbered: tuple[int, Block]) -> tuple[np.ndarray, Any, np.ndarray]:
        number, block = numbered
        encoding = tokenizer.analyse(block)
        if not number:
            _require_lossless(tokenizer, encoding, block)
        ids = encoding.ids.astype(tokenizer.id_type, copy=False)
        dropped = {} if number % every else Residual.observe(encoding)
        return ids, dropped, Passages.observe(block, share)

    observations, passages = [], []
    with (folder / TOKENS).open("wb") as file:
        for ids, dropped, hashes in parallel_map(encode, enumerate(text.blocks())):
            file.write(ids.data)
            observations.append(dropped)
            passages.append(hashes)
    residual = Residual.fit(observations, tokenizer.examples())
    save_arrays(folder / PASSAGES, Passages.fit(share, passages).state())
    save_arrays(folder / TOKENIZER, tokenizer.state())
    save_arrays(folder / RESIDUAL, residual.state())
    save_arrays(folder / LEXICON, Lexicon.fit(text, tokenizer).state())
    write_json(folder / "checksums.json", _checksums(folder))
    return residual


def _require_lossless(tokenizer: Tokenizer, encoding: Encoding, block: Block) -> None:
    """A tokenizer that reports nothing as dropped must be able to give the text back."""
    if not encoding.dropped and not np.array_equal(
        tokenizer.tokens[encoding.ids].joined(), block.data
    ):
        raise UserError(
            f"{type(tokenizer).__name__}'s tokens do not spell the text, so its bits per byte "
            "would be too low. Report what they leave out in Encoding.dropped."
        )


def _checksums(folder: Path) -> dict[str, int]:
    return {name: checksum(folder / name) for name in (*FITTED, TOKENS)}


def _is_intact(folder: Path) -> bool:
    try:
        return json.loads((folder / "checksums.json").read_text()) == _checksums(folder)
    except OSError, ValueError:
        return False
