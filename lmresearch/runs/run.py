"""A stored run, ready to use."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml
from safetensors import SafetensorError

from lmresearch.corpus import Source, Text
from lmresearch.corpus.reading import COMPRESSED, find_files, read_text
from lmresearch.evaluation import HeldOut, Residual, Score
from lmresearch.models import LanguageModel
from lmresearch.models.ngram import NGramModel
from lmresearch.models.ngram.arpa_writer import write_arpa
from lmresearch.runs.job import Job
from lmresearch.runs.recipes import recipe_class
from lmresearch.runs.result import CONFIG, read_result
from lmresearch.runs.token_cache import RESIDUAL, TOKENIZER, load_arrays
from lmresearch.support.errors import UserError
from lmresearch.support.files import atomic, strict_json
from lmresearch.tokenizers import Tokenizer

DAMAGE = OSError, EOFError, ValueError, LookupError, TypeError, SafetensorError, yaml.YAMLError


class Run:
    """Needs neither the corpus nor the cache. Each part is loaded when it is first used."""

    def __init__(self, folder: Path, trust: Sequence[str] = ()) -> None:
        self.folder, self.trust = folder, [trust] if isinstance(trust, str) else trust
        self.result = read_result(folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except DAMAGE as error:
            status = self.result["status"]
            state = "damaged" if status == "finished" else f"{status}, and may not have saved it"
            raise UserError(
                f"Cannot load the {part} of {self.folder}: the run is {state} ({error})."
            ) from error

    @cached_property
    def job(self) -> Job:
        with self._reading("config"):
            return Job.of(yaml.load((self.folder / CONFIG).read_bytes(), yaml.CSafeLoader))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        self.job["tokenizer"].require_trusted(self.trust)
        tokenizer = self.job["tokenizer"].build(Tokenizer)
        with self._reading("tokenizer"):
            tokenizer.restore(load_arrays(self.folder / TOKENIZER))
        return tokenizer

    @cached_property
    def residual(self) -> Residual:
        with self._reading("residual code"):
            return Residual.restore(load_arrays(self.folder / RESIDUAL))

    @cached_property
    def model(self) -> LanguageModel:
        self.job["model"].require_trusted(self.trust)
        with self._reading("model"):
            return recipe_class(self.job["model"]).load(self.job, self.tokenizer, self.folder)

    def next_token_probabilities(self, text: str = "") -> np.ndarray:
        """The distribution over the vocabulary after `text`, which starts a line."""
        return self.model.step(np.array([self.tokenizer.encode(text)], np.int64))[0][0]

    def evaluate(self, path: str | Path | None = None, encoding: str = "utf-8") -> dict[str, Any]:
        """The metrics of `result.json` for a file or, without one, for the run's test text.

        The file is tidied, unless the run has `data.tidy=false`.
        """
        data = self.job["data"].settings
        if path is None:
            text = self.held_out_text("test")
        else:
            text = read_text(find_files(path, "FILE"), data.get("tidy", True), encoding)
        return strict_json(self.score_text(text).metrics)

    def held_out_text(self, split: str) -> Text:
        """Read again from the corpus."""
        self.job["data"].require_trusted(self.trust)
        return getattr(self.job["data"].build(Source).load(), split)

    def score_text(self, text: Text) -> Score:
        return HeldOut.encode(text, self.tokenizer, self.residual).score(self.model)

    def export(self, format: Literal["arpa", "tokenizer"], output: str | Path) -> None:
        """Write an ARPA file, compressed if its name says so, or a `tokenizer.json`."""
        from xopen import xopen

        if format == "tokenizer":
            parts = iter([json.dumps(self.tokenizer.huggingface(), ensure_ascii=False).encode()])
        elif isinstance(self.model, NGramModel):
            parts = write_arpa(self.model, self.tokenizer)
        else:
            raise UserError(
                f"ARPA holds count models, and this run is model={self.result['model']}."
            )
        output = Path(output).expanduser()
        output.parent.mkdir(parents=True, exist_ok=True)
        compression: Any = output.suffix[1:] if output.suffix in COMPRESSED else None
        with atomic(output) as draft, xopen(draft, "wb", threads=0, format=compression) as file:
            for part in parts:
                file.write(part)
