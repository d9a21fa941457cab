"""A stored run, ready to use."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml

from lmresearch import generation
from lmresearch.config.stored import CONFIG, read_config
from lmresearch.corpus import Block, Corpus, Source, Text
from lmresearch.corpus.reader import Reader
from lmresearch.corpus.tidying import tidied
from lmresearch.evaluation import HeldOut, Residual, Score
from lmresearch.evaluation.metrics import METRICS, Metric, measure, user_metric
from lmresearch.evaluation.overlap import Passages
from lmresearch.models import LanguageModel
from lmresearch.models.estimator import estimator_of
from lmresearch.models.ngram import NGramModel
from lmresearch.models.ngram.arpa_writer import token_names, tokenizer_comment, write_arpa
from lmresearch.runs import exporting, probe
from lmresearch.runs.folder import (
    BITS,
    DAMAGE,
    FITTED,
    LEXICON,
    PASSAGES,
    PROBE,
    RESIDUAL,
    SOURCE,
    TOKENIZER,
    read_result,
    require_unchanged,
)
from lmresearch.runs.protection import refuse_overwriting
from lmresearch.runs.result import SPLITS
from lmresearch.support.component import ComponentConfig
from lmresearch.support.errors import UserError
from lmresearch.support.files import load_arrays, strict_json
from lmresearch.support.job import Job
from lmresearch.support.lists import listed
from lmresearch.support.settings import checked_device
from lmresearch.support.strings import Strings
from lmresearch.tokenizers import Tokenizer
from lmresearch.tokenizers.lexicon import Lexicon

# Names that a result or a board already uses beside the metrics.
RESERVED = """train_overlap matched_orders spread rank name valid test evaluated difference seeds
unknown parameters context seconds flags author tags settings flops pairs test_difference parent low
high"""
SCORING = "tokenizer", "model", "head"  # the groups whose code a stored model runs


class Run:
    """Needs neither the corpus nor the cache. Each part is loaded when it is first used.

    `trust` names the modules outside lmresearch that it may import, from `folders` among others.
    A network is loaded on `device`: auto, cpu, cuda or cuda:N.
    """

    def __init__(
        self,
        folder: Path,
        trust: Sequence[str] = (),
        folders: tuple[str, ...] = (),
        device: str = "auto",
    ) -> None:
        self.folder, self.trust = folder, listed(trust)
        self.result, self._folders = read_result(folder), folders
        self.device = checked_device(device)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @contextmanager
    def _reading(self, part: str, *files: str) -> Iterator[None]:
        """First checks the `files` that the part is read from."""
        try:
            require_unchanged(self.folder, self.result, files)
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
            return Job.of(read_config(self.folder), self._folders).trusting(self.trust)

    @cached_property
    def tokenizer(self) -> Tokenizer:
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
        job = self.job  # first, since reading it reports a damaged list of checksums
        own_files = dict(self.result.get("checksums", {})).keys() - {*FITTED, BITS, CONFIG}
        with self._reading("model", *own_files):
            model = estimator_of(job).load(self)
            self._require_same_code(model)
        return model

    def _require_same_code(self, model: LanguageModel) -> None:
        parts = self.job.components.values()
        theirs = ", ".join(c.target for c in parts if c.group in SCORING and not c.is_ours)
        has_probe = PROBE in self.result.get("checksums", {})  # format 1 has none
        if (
            theirs
            and has_probe
            and not probe.passes(load_arrays(self.folder / PROBE), model, self.tokenizer)
        ):
            raise UserError(
                f"{theirs} is not the code that trained {self.folder}: it gives other scores. "
                f"A copy of that code is in {self.folder / SOURCE}."
            )

    def part(self, name: str) -> Run:
        """A run that this one holds."""
        return Run(self.folder / name, self.trust, self._folders, self.device)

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
        return generation.Scorer(self.model, self.tokenizer.linewise, self.residual)

    @cached_property
    def passages(self) -> Passages | None:
        if PASSAGES not in self.result.get("checksums", {}):  # format 1 has none
            return None
        with self._reading("passages", PASSAGES):
            return Passages.restore(load_arrays(self.folder / PASSAGES))

    def reader(self, encoding: str | None = None, field: str | None = None) -> Reader:
        """The reader that the training text had, except as the arguments say."""
        own = Reader.of(self.job["data"].settings)
        given = {"encoding": encoding, "field": field}
        return replace(
            own,
            encoding=encoding or own.encoding,
            field=field or own.field,
            inherited=frozenset(key for key, value in given.items() if not value),
        )

    def normalised(self, text: str) -> str:
        """Text given as an argument, with its accents as the training text has them."""
        return unicodedata.normalize("NFC", text) if self.reader().tidy is tidied else text

    def score(
        self,
        lines: Iterable[str] | str,
        prompt: str = "",
        explain: bool = False,
        words: bool = False,
    ) -> list[dict[str, Any]]:
        """For each line on its own, the fields of `lmresearch score --json`."""
        if isinstance(lines, str):
            lines = lines.removesuffix("\n").split("\n")
        cleaned = self.reader().cleaned
        clean = (cleaned(line).removesuffix("\n") for line in lines)
        return [*self.scorer.score(clean, self.normalised(prompt), explain, words=words)]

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
        return generation.sample(
            self.model,
            self.tokenizer,
            self.normalised(prompt),
            tokens=tokens,
            count=count,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
        )

    def complete(self, text: str, top: int = 10) -> list[dict[str, Any]]:
        """The likeliest next words: `word` and `probability`."""
        words = generation.complete(
            self.model, self.tokenizer, self.lexicon, self.normalised(text), _top(top)
        )
        return [{"word": word, "probability": probability} for word, probability in words]

    def cloze(
        self, line: str, candidates: Sequence[str] = (), top: int = 10
    ) -> list[dict[str, Any]]:
        """The best fillers for `___`: `word`, `probability`, and the line's `bits` and `text`."""
        fillers = [*map(self.normalised, listed(candidates))]
        return generation.cloze(
            self.scorer, self.lexicon, self.normalised(line), fillers, _top(top)
        )

    def correct(self, line: str, cost: float | None = None, top: int = 5) -> list[dict[str, Any]]:
        """The best versions of a line: `text`, `edit`, `bits` and the edit's `cost`."""
        return generation.correct(self.scorer, self.lexicon, self.normalised(line), cost, _top(top))

    def next_token_probabilities(self, text: str = "") -> np.ndarray:
        """The distribution over the vocabulary after `text`, which starts a line."""
        ids = self.tokenizer.encode(self.normalised(text))
        probabilities, _ = self.model.step(np.array([ids], np.int64))
        return probabilities[0]

    def evaluate(
        self, path: str | Path | None = None, encoding: str | None = None, field: str | None = None
    ) -> dict[str, Any]:
        """The metrics of `result.json` for a file or, without one, for the run's test text."""
        text = self.reader(encoding, field).text(path, "FILE") if path else self.corpus_text("test")
        return self.measure(text, self.score_text(text))

    def measure(self, text: Text, score: Score) -> dict[str, Any]:
        """With the user's own metrics, where their modules are trusted."""
        names = [name for name in self.job.metrics if name.rpartition(".")[0] in self.trust]
        values = measure(score, [*METRICS, *user_metrics(names, self._folders)])
        return strict_json(
            values | self.model.diagnose(score.tokens) | {"train_overlap": self.overlap(text)}
        )

    def overlap(self, text: Text) -> float | None:
        """The share of the text's passages that the run was trained on, if that can be told."""
        result: Any = self.result
        if text.sha256 == result["train_text"]["sha256"]:
            return 1.0
        for known in filter(None, map(result.get, SPLITS)):
            if text.sha256 == known["text_sha256"]:
                return known["train_overlap"]
        return self.passages.overlap(text) if self.passages else None

    @cached_property
    def _corpus(self) -> Corpus:
        return self.job["data"].build(Source).load()

    def corpus_text(self, split: str) -> Text:
        """The training, validation or test text, read again from the corpus."""
        result: Any = self.result
        text, stored = self._corpus.texts[split], result.get(split) or {}
        known = result["train_text"]["sha256"] if split == "train" else stored.get("text_sha256")
        if known and text.sha256 != known:
            raise UserError(f"The corpus is not the one that {self.folder} was trained on.")
        return text

    def required_text(self, split: str, needed_by: str) -> Text:
        """`corpus_text`, with an error that says who needs it and how to point to it again."""
        try:
            return self.corpus_text(split)
        except UserError as error:
            raise UserError(
                f"{needed_by} needs the corpus. {error} If it has moved, first run: "
                f"lmresearch resume {self.folder} data.path=PATH"
            ) from None

    def score_text(self, text: Text) -> Score:
        return HeldOut.encode(text, self.tokenizer, self.residual).score(self.model)

    def tokenize(self, lines: Sequence[str]) -> list[str]:
        """Each line as the words of this run's ARPA file, with a space between each two."""
        block = Block.of("".join(f"{line}\n" for line in listed(lines)))
        ids = self.tokenizer.linewise.analyse(block).ids
        text = self._token_names[ids].joined().tobytes().decode()
        return text.replace(" \n", "\n").split("\n")[:-1]

    @cached_property
    def _token_names(self) -> Strings:
        names = [name + b" " for name in token_names(self.tokenizer)]
        names[self.tokenizer.eos] = b"\n"
        return Strings.of(names)

    def export(self, format: Literal["arpa", "tokenizer", "splits"], output: str | Path) -> None:
        """Write an ARPA file, a `tokenizer.json`, or a folder with the three texts."""
        if format not in ("arpa", "tokenizer", "splits"):
            raise UserError(f"{format} is not a format. Name arpa, tokenizer or splits.")
        output = Path(output).expanduser()
        refuse_overwriting(output, [self.folder])
        if format == "splits":
            exporting.write_splits({s: self.corpus_text(s) for s in ("train", *SPLITS)}, output)
        elif format == "tokenizer":
            exporting.write_file(
                [json.dumps(self.tokenizer.huggingface(), ensure_ascii=False).encode()], output
            )
        elif isinstance(self.model, NGramModel):
            comment = tokenizer_comment(self.job["tokenizer"])
            exporting.write_file(chain([comment], write_arpa(self.model, self.tokenizer)), output)
        else:
            raise UserError(
                f"ARPA holds count models, and this run is model={self.result['model']}."
            )


def user_metrics(names: Iterable[str], folders: tuple[str, ...]) -> list[Metric]:
    """Rows for the table of metrics, from names of the form `module.function`."""
    table: list[Metric] = []
    for target in names:
        name = target.rpartition(".")[2]
        function = ComponentConfig("metrics", name, target, {}, folders).find()
        in_use = {*RESERVED.split(), *(metric.name for metric in [*METRICS, *table])}
        if not callable(function) or name in in_use:
            raise UserError(f"metrics={target} must name a function, by a name not yet in use.")
        table.append(user_metric(name, function))
    return table


def _top(top: int) -> int:
    if top < 1:
        raise UserError("top must be at least 1.")
    return top
