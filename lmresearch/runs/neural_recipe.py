"""How a neural model is fitted and loaded."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from lmresearch.corpus import Text
from lmresearch.evaluation import HeldOut
from lmresearch.models import LanguageModel
from lmresearch.models.neural import Body, Network, NeuralModel, Transformer
from lmresearch.models.neural.causality import require_causal
from lmresearch.models.neural.model import LONGEST_CHUNK
from lmresearch.runs import identity
from lmresearch.runs.events import Events
from lmresearch.runs.job import Job
from lmresearch.runs.options import Option
from lmresearch.runs.projector import write_projector
from lmresearch.runs.recipes import Fitted, Recipe
from lmresearch.runs.token_cache import Tokenized
from lmresearch.support.console import note
from lmresearch.support.errors import UserError
from lmresearch.support.machine import process_count, require_memory
from lmresearch.tokenizers import Tokenizer
from lmresearch.training import Embedding, Optimizer, Trainer, TrainerSettings, distributed
from lmresearch.training.device import choose_device, choose_precision, device_name, peak_memory_gb

NOT_HASHED = "checkpoint_every_steps", "log_every_steps", "jobs_per_device", "tokens_on_device"
BYTES_PER_PARAMETER = 32  # weights, gradients, optimizer state, the best copy and a checkpoint
MAX_WIDTH = 8192  # that `target_parameters` tries


class NeuralRecipe(Recipe):
    groups = *Recipe.groups, "embedding", "optimizer", "trainer"
    code = identity.TRAINING
    is_seeded = True

    def __init__(self, job: Job) -> None:
        self.job, self.optimizer = job, job["optimizer"].build(Optimizer)
        self.settings: TrainerSettings = job["trainer"].build(TrainerSettings)
        self.device = choose_device(self.settings.device)
        self.precision = choose_precision(self.settings.precision, self.device)

    def adapt(self, train: Text) -> None:
        if self.job["model"].settings["dropout"] is None:
            dropout = self.settings.dropout_for(len(train))
            self.job = self.job.with_option(self.job["model"].changed(dropout=dropout))
        model, length = self.job["model"], self.settings.sequence_length
        if issubclass(model.find_class(), Transformer) and model.settings["context"] > length:
            note(f"Note: model.context is lowered to {length}, the length of the training rows.")
            stride = model.settings["stride"] and min(model.settings["stride"], length)
            self.job = self.job.with_option(model.changed(context=length, stride=stride))

    def agree(self, leader_trains: bool) -> bool:
        distributed.connect(self.device)
        return bool(distributed.highest(leader_trains)[0])

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if not (isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error)):
                raise
            raise UserError(
                f"Out of memory on {self.device}. Raise trainer.micro_batches, or lower "
                "trainer.batch_size, trainer.sequence_length or model.width."
            ) from None

    def hashed(self) -> dict[str, Any]:
        trainer = self.job["trainer"].settings | {
            "device": device_name(self.device) if self.settings.max_seconds else self.device.type,
            "precision": self.precision,
            **dict.fromkeys(NOT_HASHED),
        }
        target = self.job.general.target_parameters
        model = self.job["model"].changed(**({"width": None} if target else {}))
        return super().hashed() | {
            "model": [model.target, model.settings, target],
            "trainer": trainer,
            "by_line": self.job.by_line,
        }

    def environment(self) -> dict[str, Any]:
        return {
            "torch": str(torch.__version__),
            "device": self.device.type,
            "device_name": device_name(self.device),
            "precision": self.precision,
            "processes": process_count(),
            "threads": torch.get_num_threads(),
        }

    def size(self, data: Tokenized) -> None:
        model = self.job["model"]
        if target := self.job.general.target_parameters:

            def size_at(width: int) -> int:
                return _parameters(model.changed(width=width), data.tokenizer)

            unit = max(8, 2 * model.settings.get("heads", 1))
            widths = range(unit, MAX_WIDTH, unit)
            above = bisect_left(widths, target, key=size_at)
            width = min(
                widths[max(0, above - 1) : above + 1], key=lambda w: abs(size_at(w) - target)
            )
            if not 0.75 < size_at(width) / target < 1.25:
                raise UserError(
                    f"No width gives model={model.name} about {target:,} parameters; the nearest "
                    f"is {size_at(width):,}. Change target_parameters or tokenizer.vocab_size."
                )
            self.job = self.job.with_option(model.changed(width=width))
        count = _parameters(self.job["model"], data.tokenizer)
        remedy = "Lower model.width, model.layers or tokenizer.vocab_size."
        require_memory(BYTES_PER_PARAMETER * count, f"Training {count:,} parameters", remedy)

    def trainer(self, data: Tokenized) -> Trainer:
        torch.manual_seed(seed := self.job.general.seed)
        network = _network(self.job["model"], data.tokenizer)
        return Trainer(network, self.optimizer, self.settings, data.train, self.job.by_line, seed)

    def plan(self, data: Tokenized) -> dict[str, Any]:
        trainer = self.trainer(data)
        epochs = trainer.steps / trainer.batches.steps_per_epoch
        return {
            "width": trainer.network.body.width,
            "parameters": trainer.network.size,
            "steps": trainer.steps,
            "train_tokens": round(epochs * len(data.train), 0),
        }

    def fit(
        self, data: Tokenized, valid: HeldOut, folder: Path, events: Callable[[int], Events]
    ) -> Fitted:
        if self.device.type == "cuda" and torch.cuda.is_initialized():
            torch.cuda.reset_peak_memory_stats(self.device)
        trainer = self.trainer(data)
        require_causal(trainer.network.body, self.settings.sequence_length)
        trainer.start(folder, self.job["embedding"].build(Embedding))
        curves, progress = events(trainer.progress.step), trainer.progress
        model = trainer.fit(valid, folder, curves.log)
        require_causal(model.body, LONGEST_CHUNK)  # a leak may have started with a weight of 0
        model.save(folder)
        write_projector(
            folder, model.body.embedding.weight.detach().cpu().numpy(), data.tokenizer.tokens
        )
        fields = {
            "train_seconds": progress.seconds,
            "validation_seconds": progress.validation_seconds,
            "train_tokens": progress.tokens,
            "tokens_per_second": progress.tokens / progress.seconds,
            "peak_memory_gb": peak_memory_gb(self.device),
            "steps": progress.step,
            "best_step": progress.best_step,
        }
        # A validation curve over part of the text ends with the whole text's score, one step on.
        step = progress.step + (len(valid.tokens) > self.settings.validation_tokens)
        return Fitted(model, curves, step, fields, trainer.best_token_bits)

    @staticmethod
    def load(job: Job, tokenizer: Tokenizer, folder: Path) -> LanguageModel:
        with torch.random.fork_rng(devices=[]):
            network = _network(job["model"], tokenizer)
        model = NeuralModel(network.to(choose_device("auto")), job.by_line)
        model.load(folder)
        return model


def _network(model: Option, tokenizer: Tokenizer) -> Network:
    return Network(model.build(Body, vocab_size=tokenizer.vocab_size, eos=tokenizer.eos))


def _parameters(model: Option, tokenizer: Tokenizer) -> int:
    with torch.device("meta"):
        return _network(model, tokenizer).size
