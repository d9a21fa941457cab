"""`model=auto`: an n-gram, networks and caches, chosen for the text and for a budget in seconds."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from lmresearch.corpus import Corpus
from lmresearch.models.base import LanguageModel
from lmresearch.models.estimator import Estimator, Fitted, Log, StoredRun, TrainingData
from lmresearch.models.mixture.mixing import Mixing
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.files import write_json
from lmresearch.support.job import Job
from lmresearch.support.settings import Count, Positive, Rate, Share
from lmresearch.tokenizers import Tokenizer
lazy from lmresearch.models.mixture.adaptive import CacheSettings
lazy from lmresearch.models.mixture.costs import Costs, LSTMSize, measured_flops

PLAN = "plan.json"  # it depends on measured times, so a run that resumes must find it again
TRAINER_SETTINGS = "max_seconds", "device", "precision", "jobs_per_device"  # the rest are chosen
CHOSEN = frozenset({"model.width", "model.dropout", "trainer.max_seconds"})  # they name a folder
WIDTHS = range(64, 2049, 32)
VALIDATION_TOKENS, VALIDATIONS = 8192, 10


@dataclass(kw_only=True)
class Auto(Estimator):
    """`configs/model/auto.yaml` says what each setting does."""

    groups = *Estimator.groups, "trainer"
    is_seeded = True
    unhashed_settings = "trainer.device", "trainer.jobs_per_device"

    choose_tokenizer: bool
    char_bytes_per_second: Positive
    most_char_bytes: Count
    char_order: Count
    tokens_per_weight: Positive
    weights_per_token: Positive
    max_epochs: Positive
    max_networks: Count
    dropout_by_epochs: Annotated[list[tuple[Positive, Rate]], Meta(min_length=1)]
    least_training_share: Share
    most_dynamic_share: Share

    def __post_init__(self) -> None:
        self._began = time.monotonic()

    @property
    def _budget(self) -> float:
        return self.job["trainer"].settings["max_seconds"]

    @classmethod
    def resolve(cls, job: Job) -> Job:
        if not job["trainer"].settings["max_seconds"]:
            raise UserError("model=auto needs a budget, such as trainer.max_seconds=120.")
        if job.is_typed("tokenizer"):
            return job.changed("model", choose_tokenizer=False)
        return job

    @classmethod
    def unused_settings(cls, job: Job) -> dict[str, str]:
        chosen = job["trainer"].settings.keys() - {*TRAINER_SETTINGS}
        return super().unused_settings(job) | {f"trainer.{key}": "model=auto" for key in chosen}

    def choose_parts(self, corpus: Corpus) -> Sequence[Sequence[str]]:
        self._held_out_share = (len(corpus.valid) + len(corpus.test)) / len(corpus.train)
        char_bytes = min(self.char_bytes_per_second * self._budget, self.most_char_bytes)
        ngram = ["model=ngram", f"model.across_lines={not self.job.by_line}"]
        if self.choose_tokenizer:
            char = ["tokenizer=char", f"model.order={self.char_order}"]
            ngram += char if len(corpus.train) <= char_bytes else ["tokenizer=bpe"]
        trainer = [f"trainer.{key}={self.job['trainer'].settings[key]}" for key in TRAINER_SETTINGS]
        trainer += [f"trainer.validation_tokens={VALIDATION_TOKENS}"]
        return [ngram, ["model=lstm", *trainer]]

    def plan(self, tokenizer: Tokenizer, train: np.ndarray) -> dict[str, Any]:
        ngram, lstm = self.part_jobs
        note(self._described(self._plan(tokenizer, train, lstm), tokenizer.vocab_size, ngram))
        return {}

    def fit(self, data: TrainingData, folder: Path, log: Log) -> Fitted:
        ngram, lstm = self.part_jobs
        runs = [self.train_part(ngram)]
        if not (folder / PLAN).exists():
            write_json(folder / PLAN, self._plan(data.tokenizer, data.train, lstm), sync=True)
        plan = json.loads((folder / PLAN).read_bytes())
        note(choice := self._described(plan, data.tokenizer.vocab_size, ngram))
        for i in range(plan["networks"]):
            network = lstm.changed("model", width=plan["width"], dropout=plan["dropout"])
            network = network.changed("trainer", max_seconds=plan["seconds"])
            runs.append(self.train_part(replace(network, seed=lstm.seed + i, overridden=CHOSEN)))
        fitted = self._mixing(plan).fit(runs, folder, data)
        return fitted._replace(fields={**fitted.fields, "plan": plan, "choice": choice})

    def load(self, run: StoredRun) -> LanguageModel:
        return self._mixing(run.result["plan"]).load(run)

    def _mixing(self, plan: dict[str, Any]) -> Mixing:
        return Mixing(cache=True, dynamic=plan["dynamic"], by_line=self.job.by_line)

    def _plan(self, tokenizer: Tokenizer, train: np.ndarray, lstm: Job) -> dict[str, Any]:
        """The networks that fit into what is left of the budget, once the mixing is allowed for."""
        held_out = round(len(train) * self._held_out_share)
        costs = Costs(measured_flops(), CacheSettings.of(tokenizer, train), len(train), held_out)
        left = self._budget - (time.monotonic() - self._began) - costs.caches_and_gate()
        sizes = [LSTMSize.of(lstm["model"].settings, w, tokenizer.vocab_size) for w in WIDTHS]
        plan = {"networks": 0, "dynamic": False}
        for networks in range(1, self.max_networks + 1):
            if each := self._plan_a_network(left / networks, sizes, costs):
                plan = each | {"networks": networks}
            if not each or each["epochs"] < self.max_epochs:
                break
        return plan

    def _plan_a_network(
        self, seconds: float, sizes: list[LSTMSize], costs: Costs
    ) -> dict[str, Any]:
        """The widest that has text enough, and time to train on enough of it. There may be none."""
        plan: dict[str, Any] = {}
        for size in sizes:
            dynamic = costs.dynamic_evaluation(size) <= self.most_dynamic_share * seconds
            training = seconds - costs.scoring(size, VALIDATIONS * VALIDATION_TOKENS)
            training -= dynamic * costs.dynamic_evaluation(size)
            tokens, weights = training / costs.training_a_token(size), size.weights(words=0)
            has_time = training > self.least_training_share * seconds > 0
            has_steps = weights * self.tokens_per_weight <= tokens
            has_text = weights <= self.weights_per_token * costs.train
            if not has_time or (plan and not (has_steps and has_text)):
                break
            epochs = min(tokens / costs.train, self.max_epochs)
            points, rates = zip(*sorted(self.dropout_by_epochs), strict=True)
            plan = {
                "width": size.width,
                "dropout": round(float(np.interp(math.log(epochs), np.log(points), rates)), 2),
                "seconds": float(f"{epochs * costs.train * costs.training_a_token(size):.3g}"),
                "epochs": epochs,
                "dynamic": bool(dynamic),
            }
        return plan

    def _described(self, plan: dict[str, Any], vocab_size: int, ngram: Job) -> str:
        text = f"Chosen for {self._budget:,g} s: tokenizer={ngram['tokenizer'].name} "
        text += f"({vocab_size:,} tokens), a {ngram['model'].settings['order']}-gram, "
        if not (count := plan["networks"]):
            return text + "and caches. A network would need a larger trainer.max_seconds."
        text += "an LSTM" if count == 1 else f"{count} LSTMs, each"
        text += " of width {width} with dropout {dropout} for {seconds:,g} s, ".format(**plan)
        text += "caches, and dynamic evaluation." if plan["dynamic"] else "and caches."
        return text + " This text has no use for more time." * (plan["epochs"] == self.max_epochs)
