"""A stored run, ready to use."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml
lazy from xopen import xopen

from lmresearch import generation
from lmresearch.corpus import Block, Source, Text
from lmresearch.corpus.reading import (
    COMPRESSED,
    Tidy,
    find_files,
    plain_lines,
    read_text,
    tidied,
    untouched,
)
from lmresearch.evaluation import HeldOut, Residual, Score
from lmresearch.models import LanguageModel
from lmresearch.models.mixture import Mixture
from lmresearch.models.ngram import NGramModel
from lmresearch.models.ngram.arpa_writer import write_arpa
from lmresearch.runs.job import Job
from lmresearch.runs.recipes import recipe_class
from lmresearch.runs.result import (
    BITS,
    CONFIG,
    DAMAGE,
    LEXICON,
    MODEL,
    RESIDUAL,
    TOKENIZER,
    read_result,
    require_unchanged,
)
from lmresearch.runs.token_cache import load_arrays
from lmresearch.support.errors import UserError
from lmresearch.support.files import atomic, strict_json
from lmresearch.tokenizers import Tokenizer
from lmresearch.tokenizers.lexicon import Lexicon

MIXTURE = "lmresearch.models.mixture.Mixture"


class Run:
    """Needs neither the corpus nor the cache. Each part is loaded when it is first used."""

    def __init__(self, folder: Path, trust: Sequence[str] = ()) -> None:
        self.folder, self.trust = folder, [trust] if isinstance(trust, str) else trust
        self.result = read_result(folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @contextmanager
    def _reading(self, part: str, *names: str) -> Iterator[None]:
        """First checks the files whose names start with one of `names`."""
        try:
            require_unchanged(self.folder, self.result, *names)
            yield
        except (*DAMAGE, yaml.YAMLError) as error:
            status = self.result["status"]
            state = "damaged" if status == "finished" else f"{status}, and may not have saved it"
            raise UserError(
                f"Cannot load the {part} of {self.folder}: the run is {state} ({error})."
            ) from error

    @cached_property
    def job(self) -> Job:
        with self._reading("config", CONFIG):
            return Job.of(yaml.load((self.folder / CONFIG).read_bytes(), yaml.CSafeLoader))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        self.job["tokenizer"].require_trusted(self.trust)
        tokenizer = self.job["tokenizer"].build(Tokenizer)
        with self._reading("tokenizer", TOKENIZER):
            tokenizer.restore(load_arrays(self.folder / TOKENIZER))
            if tokenizer.vocab_size != (self.result["vocab_size"] or tokenizer.vocab_size):
                raise ValueError("its size is not the model's")
        return tokenizer

    @cached_property
    def residual(self) -> Residual:
        with self._reading("residual code", RESIDUAL):
            residual = Residual.restore(load_arrays(self.folder / RESIDUAL))
            residual.bits(self.tokenizer.analyse(Block.of("")))  # a KeyError if a role is missing
        return residual

    @cached_property
    def model(self) -> LanguageModel:
        self.job["model"].require_trusted(self.trust)
        with self._reading("model", *MODEL):
            if self.job["model"].target == MIXTURE:
                folders = (self.folder / f"part-{i}" for i in range(len(self.result["weights"])))
                return Mixture([Run(f, self.trust).model for f in folders], self.result["weights"])
            return recipe_class(self.job["model"]).load(self.job, self.tokenizer, self.folder)

    @cached_property
    def lexicon(self) -> Lexicon:
        with self._reading("lexicon", LEXICON):
            return Lexicon.restore(load_arrays(self.folder / LEXICON))

    @cached_property
    def stored_bits(self) -> dict[str, np.ndarray]:
        """Among them `valid.token_bits` and `test.token_bits`."""
        with self._reading("held-out bits", BITS):
            return load_arrays(self.folder / BITS)

    @cached_property
    def scorer(self) -> generation.Scorer:
        return generation.Scorer(self.model, self.tokenizer, self.residual)

    @property
    def tidy(self) -> Tidy:
        """How to read a file so that it is written as the training text is."""
        data = self.job["data"].settings
        if not data.get("tidy", True):
            return untouched
        return plain_lines if data.get("pads_lines") else tidied

    def typed(self, text: str) -> str:
        """Text given as an argument, with its accents as the training text has them."""
        return unicodedata.normalize("NFC", text) if self.tidy is tidied else text

    def score(
        self, lines: Iterable[str] | str, prompt: str = "", explain: bool = False
    ) -> list[dict[str, Any]]:
        """`text`, `bits`, `residual_bits`, `tokens` and `token_bits` for each line on its own."""
        if isinstance(lines, str):
            lines = lines.removesuffix("\n").split("\n")
        clean = (self.tidy(line).removesuffix("\n") for line in lines)
        return [*self.scorer.score(clean, self.typed(prompt), explain)]

    def sample(self, prompt: str = "", tokens: int = 200, **settings: Any) -> str:
        """The prompt and what follows it. The settings are those of `samples`."""
        return self.samples(1, prompt, tokens, **settings)[0]

    def samples(
        self,
        count: int,
        prompt: str = "",
        tokens: int = 200,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int | None = None,
    ) -> list[str]:
        settings = tokens, count, temperature, top_k, top_p, seed
        return generation.sample(self.model, self.tokenizer, self.typed(prompt), *settings)

    def complete(self, text: str, top: int = 10) -> list[dict[str, Any]]:
        """The likeliest next words: `word` and `probability`."""
        words = generation.complete(self.model, self.tokenizer, self.typed(text), _top(top))
        return [{"word": word, "probability": probability} for word, probability in words]

    def cloze(
        self, line: str, candidates: Sequence[str] = (), top: int = 10
    ) -> list[dict[str, Any]]:
        """The best fillers for `___`: `word`, `probability`, and the line's `bits` and `text`."""
        fillers = [*map(self.typed, candidates)]
        return generation.cloze(self.scorer, self.lexicon, self.typed(line), fillers, _top(top))

    def correct(self, line: str, cost: float | None = None, top: int = 5) -> list[dict[str, Any]]:
        """The best versions of a line: `text`, `edit`, `bits` and the edit's `cost`."""
        return generation.correct(self.scorer, self.lexicon, self.typed(line), cost, _top(top))

    def next_token_probabilities(self, text: str = "") -> np.ndarray:
        """The distribution over the vocabulary after `text`, which starts a line."""
        return self.model.step(np.array([self.tokenizer.encode(self.typed(text))], np.int64))[0][0]

    def evaluate(self, path: str | Path | None = None, encoding: str = "utf-8") -> dict[str, Any]:
        """The metrics of `result.json` for a file or, without one, for the run's test text."""
        if path is None:
            text = self.held_out_text("test")
        else:
            text = read_text(find_files(path, "FILE"), self.tidy, encoding)
        return strict_json(self.score_text(text).metrics)

    def held_out_text(self, split: str) -> Text:
        """Read again from the corpus."""
        self.job["data"].require_trusted(self.trust)
        text = getattr(self.job["data"].build(Source).load(), split)
        if self.result.get(split) and text.sha256 != self.result[split]["text_sha256"]:
            raise UserError(f"The corpus has changed since {self.folder} was trained. Name a file.")
        return text

    def score_text(self, text: Text) -> Score:
        return HeldOut.encode(text, self.tokenizer, self.residual).score(self.model)

    def export(self, format: Literal["arpa", "tokenizer"], output: str | Path) -> None:
        """Write an ARPA file, compressed if its name says so, or a `tokenizer.json`."""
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


def _top(top: int) -> int:
    if top < 1:
        raise UserError("top must be at least 1.")
    return top
