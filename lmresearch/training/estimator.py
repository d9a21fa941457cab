"""The estimator of every neural body: build the network, train it, and load it again."""

from bisect import bisect_left
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from lmresearch.models import Estimator, Fitted, Fork, Log, StoredRun, TrainingData
from lmresearch.models.neural import Body, Head, Network, NeuralModel, Windows
from lmresearch.models.neural.checks import parameter_problems, require_causal, require_rows_apart
from lmresearch.models.neural.model import LONGEST_CHUNK
from lmresearch.models.neural.torch_state import seeded, without_weights
from lmresearch.support.console import note
from lmresearch.support.errors import UserError, is_out_of_memory
from lmresearch.support.files import CHECKPOINT
from lmresearch.support.job import Job
from lmresearch.support.machine import process_count, process_rank, require_memory
from lmresearch.tokenizers import Tokenizer
from lmresearch.training import distributed
from lmresearch.training.checkpoint import read_checkpoint, write_checkpoint
from lmresearch.training.device import (
    choose_device,
    choose_precision,
    device_fields,
    peak_memory_gb,
)
from lmresearch.training.embeddings import Embedding
from lmresearch.training.optimizers import Optimizer
from lmresearch.training.settings import TrainerSettings, interpolated
from lmresearch.training.trainer import Trainer

BYTES_PER_PARAMETER = 32  # weights, gradients, optimizer state, the best copy and a checkpoint
MAX_WIDTH = 8192  # that `target_parameters` tries
VALIDATION_TOKENS, FEWEST_VALIDATION_TOKENS = 32_768, 4096
CPU = torch.device("cpu")
FIXED_IN_A_FORK = (
    *("tokenizer.", "model.", "embedding.", "target_parameters", "seed", "data.context"),
    *("trainer.batch_size", "trainer.sequence_length", "trainer.validation_tokens"),
    *("trainer.carry_steps", "optimizer.sparse"),
)


class NeuralEstimator(Estimator):
    groups = *Estimator.groups, "head", "embedding", "optimizer", "trainer"
    is_seeded = is_network = True
    unhashed_settings = (
        *("trainer.device", "trainer.jobs_per_device", "trainer.tokens_on_device"),
        *("trainer.checkpoint_every_steps", "trainer.log_every_steps"),
        # These only decide other settings.
        *("target_parameters", "trainer.dropout_by_bytes", "optimizer.decay_by_bytes"),
    )

    def __init__(self, job: Job) -> None:
        self.job = job

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(job)

    @cached_property
    def settings(self) -> TrainerSettings:
        return self.job["trainer"].build(TrainerSettings)

    @cached_property
    def device(self) -> torch.device:
        return choose_device(self.settings.device)

    def fit(self, data: TrainingData, folder: Path, log: Log) -> Fitted:
        if self.device.type == "cuda" and torch.cuda.is_initialized():
            torch.cuda.reset_peak_memory_stats(self.device)
        try:
            # Each process has its own dropout. All of them start from the first one's weights.
            with seeded(self.job.seed + process_rank(), self.device), torch.enable_grad():
                trainer = self.trainer(data.tokenizer, data.train)
                if self.job.init_from and not (folder / CHECKPOINT).exists():
                    self._inherit(trainer.network)
                self._check(trainer.eval_model)
                embedding = self.job["embedding"].build(Embedding)
                trainer.start(folder, embedding, inherits=bool(self.job.init_from))
                log.rewind(trainer.progress.step)
                model = trainer.fit(data.valid, folder, log)
        except RuntimeError as error:
            distributed.explain_lost_process(error)
            if not is_out_of_memory(error):
                raise
            raise UserError(
                f"Out of memory on {self.device}. Raise trainer.micro_batches, or lower "
                "trainer.batch_size, trainer.sequence_length or model.width."
            ) from None
        model.save(folder)
        log.embeddings(model.body.embedding.weight.detach().cpu().numpy(), data.tokenizer)
        progress = trainer.progress
        is_partial = len(data.valid[: self.settings.validation_tokens]) < len(data.valid)
        flops = trainer.network.training_flops(trainer.row_length, progress.tokens // progress.step)
        fields = {
            "train_seconds": progress.seconds,
            "validation_seconds": progress.validation_seconds,
            "train_tokens": progress.tokens,
            "train_flops": float(round(flops * progress.tokens)),
            "tokens_per_second": progress.tokens / progress.seconds,
            "peak_memory_gb": peak_memory_gb(self.device),
            "steps": progress.step,
            "best_step": progress.best_step,
        }
        bits = trainer.best_token_bits
        known = {"valid": bits} if len(bits) == len(data.valid) else {}
        # A validation curve over part of the text ends with the whole text's score, one step on.
        return Fitted(model, fields, progress.step + is_partial, known)

    def _inherit(self, network: Network) -> None:
        parent: Any = self.open_parent()
        try:
            network.load_weights(parent.model.network.weights())
        except ValueError:
            raise UserError(
                f"The weights of {parent.folder} do not fit this model and head."
            ) from None

    def verify(self, model: Any, tokens: np.ndarray) -> None:
        """The softmax sums to 1. But weights that start at 0 can hide a view of the future."""
        self._require_causal(model, LONGEST_CHUNK)

    def load(self, run: StoredRun) -> NeuralModel:
        with seeded(0, CPU):
            network = self._network(run.tokenizer).to(choose_device(run.device))
        windows, stored = self._windows(network.body), run.result.get("protocol", {})
        if not network.body.carries_state and "stride" in stored:  # as when it was scored
            windows = Windows(max(1, int(stored["stride"])), max(0, int(stored["warm_up"])))
        model = NeuralModel(network, self.job.by_line, windows)
        model.load(run.folder)
        return model

    def trainer(self, tokenizer: Tokenizer, train: np.ndarray) -> Trainer:
        job, network = self.job, self._network(tokenizer)
        optimizer, windows = job["optimizer"].build(Optimizer), self._windows(network.body)
        return Trainer(network, optimizer, self.settings, train, job.by_line, windows, job.seed)

    def _network(self, tokenizer: Tokenizer, **changes: Any) -> Network:
        model = self.job["model"].changed(**changes)
        body = model.build(Body, vocab_size=tokenizer.vocab_size, eos=tokenizer.eos)
        return Network(body, self.job["head"].build(Head, body=body))

    def _windows(self, body: Body) -> Windows:
        """A body that carries no state is never scored on longer rows than it was trained on."""
        length = self.job["trainer"].settings["sequence_length"]
        if body.carries_state or sum(body.windows) <= max(length, body.pretrained_context):
            return body.windows
        return Windows(targets=length - length // 2, warm_up=length // 2)

    def _check(self, model: NeuralModel) -> None:
        self._require_causal(model, length := self.settings.sequence_length)
        if not self.job["model"].is_ours:
            for problem in parameter_problems(model.body, _longest_row(model, length)):
                note(f"Note: {problem}")

    def _require_causal(self, model: NeuralModel, chunk: int) -> None:
        require_causal(model.body, _longest_row(model, chunk))
        if not self.job["head"].is_ours:
            require_rows_apart(model.network.head, model.body.width)

    @classmethod
    def child_choices(cls, job: Job) -> dict[str, str]:
        """Our own heads have the same weights, so only a user's has to stay."""
        kept = ["model"] if job["head"].is_ours else ["model", "head"]
        return {group: job[group].name for group in kept} | job["model"].find_class().child_choices

    @classmethod
    def resolve(cls, job: Job) -> Job:
        return job["model"].find_class().resolve(job)

    @classmethod
    def unused_settings(cls, job: Job) -> dict[str, str]:
        unused = {f"trainer.{key}": why for key, why in cls(job).settings.unused().items()}
        unused |= job["model"].find_class().unused_settings(job["model"].settings)
        if job.by_line:
            unused["trainer.carry_steps"] = "data.context=line"
        if job.init_from:
            of_start = [f"embedding.{key}" for key in job["embedding"].settings]
            unused |= dict.fromkeys(["embedding", *of_start, "trainer.unigram_bias"], "init_from")
        if job["model"].settings["dropout"] is not None:
            unused["trainer.dropout_by_bytes"] = "a given model.dropout"
        if job["optimizer"].settings.get("adamw_weight_decay") is not None:
            unused["optimizer.decay_by_bytes"] = "a number for optimizer.adamw_weight_decay"
        return unused | ({"model.width": "target_parameters"} if job.target_parameters else {})

    def resolve_from_data(self, tokenizer: Tokenizer, train_bytes: int) -> None:
        if self.job["model"].settings["dropout"] is None:
            dropout = interpolated(self.settings.dropout_by_bytes, train_bytes)
            self.job = self.job.changed("model", dropout=dropout)
        settled = self.job["optimizer"].build(Optimizer).settings_for(train_bytes)
        self.job = self.job.changed("optimizer", **settled)
        if target := self.job.target_parameters:
            job = self.job.changed("model", width=self._width_for(target, tokenizer))
            self.job = replace(job, unused=job.unused - {"model.width"})
        network = self._without_weights(tokenizer)
        self._windows(network.body)  # so that a bad stride fails before a folder is made
        if self.settings.validation_tokens is None:
            tokens = max(FEWEST_VALIDATION_TOKENS, int(VALIDATION_TOKENS / network.scoring_cost))
            self.job = self.job.changed("trainer", validation_tokens=tokens)
            del self.settings  # it is built again from the job
        count = network.size
        remedy = "Lower model.width, model.layers or tokenizer.vocab_size."
        require_memory(BYTES_PER_PARAMETER * count, f"Training {count:,} parameters", remedy)

    def _without_weights(self, tokenizer: Tokenizer, **changes: Any) -> Network:
        with without_weights():
            return self._network(tokenizer, **changes)

    def _width_for(self, target: int, tokenizer: Tokenizer) -> int:
        def size_at(width: int) -> int:
            return self._without_weights(tokenizer, width=width).size

        unit = max(8, 2 * self.job["model"].settings.get("heads", 1))
        widths = range(unit, MAX_WIDTH, unit)
        above = bisect_left(widths, target, key=size_at)
        width = min(widths[max(0, above - 1) : above + 1], key=lambda w: abs(size_at(w) - target))
        if not 0.75 < size_at(width) / target < 1.25:
            raise UserError(
                f"No width gives model={self.job['model'].name} about {target:,} parameters; the "
                f"nearest is {size_at(width):,}. Change target_parameters or tokenizer.vocab_size."
            )
        return width

    def plan(self, tokenizer: Tokenizer, train: np.ndarray) -> dict[str, Any]:
        with seeded(0, CPU):
            trainer = self.trainer(tokenizer, train)
        epochs = trainer.budget.steps / trainer.batches.steps_per_epoch
        return {
            "width": trainer.network.body.width,
            "parameters": trainer.network.size,
            "steps": trainer.budget.steps,
            "train_tokens": round(epochs * len(train), 0),
        }

    def fingerprint(self) -> dict[str, Any]:
        """Under a budget in seconds, all that decides the speed also decides the model."""
        found = self.environment()
        speed = ["device_name", "threads", "processes"] if self.settings.max_seconds else []
        hardware = [found[key] for key in ["device", *speed]]
        return {"trainer.precision": found["precision"], "hardware": hardware}

    def environment(self) -> dict[str, Any]:
        precision = choose_precision(self.settings.precision, self.device)
        fields = {"precision": precision, "processes": process_count()}
        return device_fields(self.settings.device) | fields

    def connect_processes(self) -> None:
        distributed.connect(self.device)

    def join_processes(self, first_one_trains: bool) -> bool:
        return bool(distributed.all_reduce_max(first_one_trains)[0])

    def leave_processes(self) -> None:
        distributed.end_job()

    def fork(
        self, parent: Path, changed: set[str], tokenizer: Tokenizer, train: np.ndarray
    ) -> Fork:
        if fixed := sorted(key for key in changed if key.startswith(FIXED_IN_A_FORK)):
            raise UserError(f"{fixed[0]} changes the model, or what its checkpoint means")
        if not (parent / CHECKPOINT).exists():
            return super().fork(parent, changed, tokenizer, train)
        tensors, progress, optimizers = read_checkpoint(parent)
        with seeded(0, CPU):
            spent = self.trainer(tokenizer, train).budget.spent(progress)
        if spent >= 1:
            raise UserError(
                f"it has taken {progress.step:,} steps in {progress.seconds:,.0f} s, which leaves "
                "nothing of this budget. Give a larger one, such as trainer.max_steps"
            )
        # The fork's patience starts afresh, and it validates at each tenth of its own budget.
        fresh = replace(progress, misses=0, validated_share=spent)
        return Fork(progress.step, lambda to: write_checkpoint(to, tensors, fresh, optimizers))


def _longest_row(model: NeuralModel, chunk: int) -> int:
    """The longest sequence in one forward call. A body that carries its state gets `chunk`."""
    window = sum(model.windows)
    return min(chunk, window) if model.body.carries_state else window
