"""Fitting, saving and loading the caches and the gate around some runs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lmresearch.models.estimator import Fitted, StoredRun, TrainingData, estimator_class
from lmresearch.models.mixture.contexts import letters_of
from lmresearch.models.mixture.counting import CountingCaches
from lmresearch.models.mixture.experts import (
    ABSENT,
    Experts,
    ModelExpert,
    Predictions,
    side_by_side,
)
from lmresearch.models.mixture.gate import Gate, Training
from lmresearch.models.mixture.gated import GatedModel, blocks, with_recent_bits
from lmresearch.models.mixture.hidden import HiddenStateCache
from lmresearch.models.streams import text_starts
from lmresearch.support.files import load_arrays, save_arrays
from lmresearch.support.job import Job
from lmresearch.support.machine import on_own_threads
from lmresearch.support.settings import Count, Positive
from lmresearch.tokenizers import Tokenizer
lazy from lmresearch.models.mixture.dynamic import DynamicModel, gradient_scales

CACHES, SCALES = "caches.safetensors", "gradients-{}.safetensors"
GATE, LINE_GATE = "gate.safetensors", "line-gate.safetensors"
# Validation text may be too short to teach a gate much, so it first learns from the end of the
# training text, with the counting caches alone: a model has already seen that text.
PRETRAINING_TOKENS, PRETRAINING_HISTORY = 1 << 19, 1 << 21
PRETRAINING = Training(epochs=3, lr=0.01, weight_decay=0.1, max_steps=3000)
FINE_TUNING = Training(epochs=5, lr=0.002, weight_decay=0.1, max_steps=1500)
MODEL_LOGIT = 2.0  # at the start; every cache has 0
LINE_TOKENS = 1 << 14  # of validation text, scored line by line, for the gate of first lines
REPORTED_ROWS = 1 << 16  # over which the gate's mean weights are taken


def is_network(job: Job) -> bool:
    return estimator_class(job["model"]).is_network


@dataclass(frozen=True)
class CacheSettings:
    """What suits one kind of token. A run stores its own, under `caches` in its result."""

    contexts: str  # a key of CONTEXTS
    window: Count  # of the cache over hidden states
    segment: Count  # of dynamic evaluation
    dynamic_lr: Positive

    @classmethod
    def of(cls, tokenizer: Tokenizer, train: np.ndarray) -> CacheSettings:
        ids = np.unique(train[-PRETRAINING_TOKENS:])
        used = tokenizer.tokens[ids[ids != tokenizer.unk]].tolist()
        if all(len(token.decode(errors="replace")) == 1 for token in used):
            return cls("characters", window=1024, segment=128, dynamic_lr=2e-4)
        return cls("words", window=3072, segment=32, dynamic_lr=1e-4)


@dataclass
class Adaptive:
    """Caches around `parts`. With `dynamic`, each network also learns from the text it scores."""

    parts: Sequence[StoredRun]
    settings: CacheSettings
    dynamic: bool
    by_line: bool
    folder: Path

    @property
    def _networks(self) -> dict[int, Any]:
        return {i: part.model for i, part in enumerate(self.parts) if is_network(part.job)}

    def fit(self, data: TrainingData) -> Fitted:
        """The validation bits come from gates that were fitted on the other half of that text."""
        letters = letters_of(data.tokenizer.tokens)
        train = self._counting(data.train, letters).train
        save_arrays(self.folder / CACHES, {"train": train, "letters": letters})
        for i, network in self._networks.items() if self.dynamic else ():
            save_arrays(self.folder / SCALES.format(i), gradient_scales(network, train))

        model = self._model(gate=None, line_gate=None)
        first, *others = blocks(data.valid, model.eos, model.by_line)
        valid = side_by_side(model.predict(first, model.by_line))
        start = self._pretrained_gate(model, train, letters)
        halves = [valid.rows(slice(len(first) // 2)), valid.rows(slice(len(first) // 2, None))]
        gate, *gates = on_own_threads(
            lambda rows: start.trained(rows, FINE_TUNING), [valid, *halves]
        )
        line_gate = gate
        if not model.by_line:
            lines = side_by_side(model.predict(first[:LINE_TOKENS], by_line=True))
            line_gate = gate.trained(lines, FINE_TUNING)
        model = replace(model, gate=gate, line_gate=line_gate)
        save_arrays(self.folder / GATE, gate._asdict())
        save_arrays(self.folder / LINE_GATE, line_gate._asdict())

        held_out = [*map(Gate.log2_probabilities, reversed(gates), halves, strict=True)]
        bits = -np.concatenate([*held_out, *map(model.log2_probabilities, others)])
        caches = asdict(self.settings) | {"stored_training_tokens": len(train)}
        sample = valid.rows(slice(None, None, 1 + len(first) // REPORTED_ROWS))
        fields = {"caches": caches, "gate_weights": model.mean_weights(sample)}
        return Fitted(model, fields, token_bits={"valid": bits})

    def load(self) -> GatedModel:
        return self._model(*(Gate(**load_arrays(self.folder / name)) for name in (GATE, LINE_GATE)))

    def _model(self, gate: Any, line_gate: Any) -> GatedModel:
        stored, networks = load_arrays(self.folder / CACHES), self._networks
        train, letters = stored["train"], stored["letters"]
        vocab_size = self.parts[0].tokenizer.vocab_size
        # The kernels check no bounds.
        if letters.shape != (vocab_size,) or not 0 <= train.min() <= train.max() < vocab_size:
            raise ValueError(f"{CACHES} does not fit the vocabulary")
        counting = self._counting(train.ravel(), letters)
        experts: list[Experts] = [counting]
        for i, part in enumerate(self.parts):
            name = f"part-{i} ({part.result['model']})"
            if i not in networks:
                experts.append(ModelExpert(part.model, [name]))
                continue
            experts.append(HiddenStateCache(networks[i], name, self.settings.window))
            if self.dynamic:
                scales, settings = load_arrays(self.folder / SCALES.format(i)), self.settings
                learner = DynamicModel(networks[i], scales, settings.dynamic_lr, settings.segment)
                experts.append(ModelExpert(learner, [f"{name}, dynamic"]))
        size = sum(part.result["parameters"] for part in self.parts)
        return GatedModel(experts, gate, line_gate, vocab_size, counting.eos, self.by_line, size)

    def _counting(self, train: np.ndarray, letters: np.ndarray) -> CountingCaches:
        eos = self.parts[0].tokenizer.eos
        return CountingCaches(self.settings.contexts, train, letters, eos, self.by_line)

    def _pretrained_gate(self, model: GatedModel, train: np.ndarray, letters: np.ndarray) -> Gate:
        cut = max(len(train) // 2, len(train) - PRETRAINING_TOKENS)
        earlier, text = train[:cut][-PRETRAINING_HISTORY:], train[cut:]
        each, logits = [self._counting(earlier, letters).score(text, model.by_line)], []
        for experts in model.experts[1:]:
            p = np.full((len(text), len(experts.names)), ABSENT, np.float32)
            each.append(Predictions(p, np.zeros((len(text), experts.feature_count), np.uint8)))
            logits += [MODEL_LOGIT, *[0] * (len(experts.names) - 1)]
        rows = side_by_side(with_recent_bits(each, text_starts(text, model.eos, model.by_line)))
        logits = [0] * len(model.experts[0].names) + logits
        return Gate.initial(rows.features.mean(0), np.array(logits)).trained(rows, PRETRAINING)
