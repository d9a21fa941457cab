"""`model=pretrained`: a Hugging Face causal model as a run. It is scored, and not trained."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lmresearch.models import Estimator, Fitted, Log, StoredRun, TrainingData
from lmresearch.models.neural import CausalLM, NeuralModel
from lmresearch.models.neural.checks import sees_future
from lmresearch.models.neural.pretrained import longest_context, pretrained_network
from lmresearch.models.neural.torch_state import seeded, without_weights
from lmresearch.support.errors import UserError
from lmresearch.support.hub import ModelFiles
from lmresearch.support.job import Job
from lmresearch.support.machine import require_memory
from lmresearch.support.settings import Count, Natural
from lmresearch.tokenizers import Tokenizer
from lmresearch.training.device import choose_device, device_fields

DEFAULT_CONTEXT = 1024
BYTES_PER_PARAMETER = 6  # in fp32, beside the file's own 16 bits


@dataclass
class Pretrained(Estimator):
    """A run holds the model's config and tokenizer. Of its weights, it holds only the hash."""

    is_network = True
    unhashed_settings = ("model.revision",)

    name: str | None = None
    revision: str | None = None
    context: Count | None = None
    stride: Count | None = None
    start_token: Natural | None = None
    architecture: str | None = None

    @classmethod
    def resolve(cls, job: Job) -> Job:
        """The model brings its own tokenizer."""
        settings = {key: job["model"].settings[key] for key in ("name", "revision")}
        if not settings["name"]:
            raise UserError(
                "model=pretrained needs a folder or a model on the Hugging Face hub, as in "
                "model.name=openai-community/gpt2"
            )
        target = "lmresearch.tokenizers.ModelTokenizer"
        own = replace(job["tokenizer"], name="pretrained", target=target, settings=settings)
        return replace(job.with_components(own), tokenizer_run=None)

    @classmethod
    def unused_settings(cls, job: Job) -> dict[str, str]:
        is_local = cls.of(job).files.is_local
        return super().unused_settings(job) | ({"model.revision": "a folder"} if is_local else {})

    @classmethod
    def child_choices(cls, job: Job) -> dict[str, str]:
        return {"model": "finetuned", **CausalLM.child_choices}

    @cached_property
    def files(self) -> ModelFiles:
        return ModelFiles(self.name or "", self.revision)

    def resolve_from_data(self, tokenizer: Tokenizer, train_bytes: int) -> None:
        config = self.files.config().get_text_config()
        context = self.context or min(DEFAULT_CONTEXT, longest_context(config) or DEFAULT_CONTEXT)
        start = _start_token(config, tokenizer) if self.start_token is None else self.start_token
        settled = {"architecture": self.files.architecture(), "context": context}
        self.job = self.job.changed("model", start_token=start, **settled)
        count = self.plan(tokenizer, np.zeros(0))["parameters"]
        require_memory(
            BYTES_PER_PARAMETER * count, f"Loading {count:,} parameters", "Name a smaller model."
        )

    def plan(self, tokenizer: Tokenizer, train: np.ndarray) -> dict[str, Any]:
        body = self._without_weights(tokenizer)
        return {"width": body.width, "parameters": body.model_size, "stride": body.windows.targets}

    def fingerprint(self) -> dict[str, Any]:
        return {"weights": self.files.weights_sha256}

    def environment(self) -> dict[str, Any]:
        return device_fields("auto")

    def fit(self, data: TrainingData, folder: Path, log: Log) -> Fitted:
        model, files = self._model(self.files, data.tokenizer, "auto"), self.files
        source = {"revision": files.commit, "weights_sha256": files.weights_sha256}
        # The model does not say what it was trained on, nor for how long.
        return Fitted(model, {"pretrained": source, "train_seconds": None, "train_tokens": None})

    def verify(self, model: Any, tokens: np.ndarray) -> None:
        """A masked model, such as BERT, loads under the same classes."""
        if sees_future(model.body, model.body.context):
            raise UserError(f"{self.name} sees the future, so it is no causal language model.")

    def load(self, run: StoredRun) -> NeuralModel:
        source = run.result["pretrained"]
        files = ModelFiles(self.name or "", source["revision"])
        if files.weights_sha256 != source["weights_sha256"]:
            raise UserError(
                f"The weights of {self.name} have changed since {run.folder} was made, so its "
                "scores are not theirs. Put the old ones back, or make a new run with train."
            )
        return self._model(files, run.tokenizer, run.device)

    def _without_weights(self, tokenizer: Tokenizer) -> CausalLM:
        body = replace(self.job["model"], target="lmresearch.models.neural.CausalLM")
        with without_weights():
            return body.build(CausalLM, vocab_size=tokenizer.vocab_size, eos=tokenizer.eos)

    def _model(self, files: ModelFiles, tokenizer: Tokenizer, device: str) -> NeuralModel:
        with seeded(0, torch.device("cpu")):
            network = pretrained_network(self._without_weights(tokenizer), files.weights)
        return NeuralModel(network.to(choose_device(device)), self.job.by_line)


def _start_token(config: Any, tokenizer: Tokenizer) -> int:
    """The model's start marker, or else its end marker, or else a newline."""
    for key in "bos_token_id", "eos_token_id":
        marker = getattr(config, key, None)
        marker = marker[0] if isinstance(marker, list) and marker else marker
        if isinstance(marker, int) and 0 <= marker < tokenizer.vocab_size:
            return marker
    return tokenizer.eos
