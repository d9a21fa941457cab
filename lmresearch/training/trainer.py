"""The training loop."""

import copy
import math
import time
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmresearch.evaluation.metrics import perplexity
from lmresearch.models import Log
from lmresearch.models.neural import Network, NeuralModel, Windows
from lmresearch.models.neural.fast.foreach import lerp_all
from lmresearch.models.neural.spans import sent
from lmresearch.models.neural.torch_state import tf32
from lmresearch.support.console import progress_bar
from lmresearch.support.errors import Diverged
from lmresearch.support.files import CHECKPOINT
from lmresearch.support.machine import process_count, process_rank
from lmresearch.training import distributed
from lmresearch.training.batches import Batch, Batches
from lmresearch.training.budget import Budget
from lmresearch.training.checkpoint import Progress, TrainingState
from lmresearch.training.device import choose_device, choose_precision, peak_memory_gb
from lmresearch.training.embeddings import Embedding, count_tokens, initialise
from lmresearch.training.gradients import clip
from lmresearch.training.interrupts import HeldSignals
from lmresearch.training.objective import Objective
from lmresearch.training.optimizers import Built, Optimizer
from lmresearch.training.settings import TrainerSettings
from lmresearch.training.updates import UpdateRule

DIVERGED_BITS = 64  # a token; guessing among the largest vocabulary takes 26
CHECKPOINT_SECONDS = 60
SCORED_SHARE = 0.1  # of the tokens between two logs, if scoring costs as much as a forward pass
FEWEST_SCORED = 64
SPEED = "{bits_per_token:.3f} bits/token  {tokens_per_second:,.0f} tokens/s"


class Trainer:
    """Trains `network` on the ids in `tokens`. `windows` say how validation text is scored."""

    def __init__(
        self,
        network: Network,
        optimizer: Optimizer,
        settings: TrainerSettings,
        tokens: np.ndarray,
        by_line: bool,
        windows: Windows,
        seed: int,
    ) -> None:
        self.settings, body = settings, network.body
        self.device = choose_device(settings.device)
        self.use_bf16 = choose_precision(settings.precision, self.device) == "bf16"

        length = settings.sequence_length
        if not body.carries_state:
            length = min(length, sum(windows))
        eos = body.eos if by_line else None
        self.batches = Batches(
            tokens, settings.batch_size, length, seed, body.carries_state, eos, settings.carry_steps
        )
        self.row_length = length
        self.budget = Budget(settings, self.batches.steps_per_epoch)

        self.network = network.to(self.device).train()
        self.parameters: list[Tensor] = [*network.parameters()]
        averaged = copy.deepcopy(network) if settings.average_decay else network
        optimizers = optimizer.build(network, torch.bfloat16 if self.use_bf16 else torch.float32)
        optimizers = [*optimizers] if isinstance(optimizers, list | tuple) else [optimizers]
        self._choose_sparse_gradients(optimizers)
        self.scoring_cost = network.scoring_cost
        self.scored_targets = 0  # of the last step, if its loss was not exact
        self.peak_lrs = [[group["lr"] for group in o.param_groups] for o in optimizers]
        nats = torch.zeros((), device=self.device)
        self.state = TrainingState(network, averaged, optimizers, nats, settings.micro_batches)
        self.eval_model = NeuralModel(
            averaged, by_line, windows, distributed.shard, distributed.all_reduce
        )
        self.objective = Objective(network, casts_at_once=self._is_bound_by_launches())
        self.model: Any = self.objective  # or the wrapper that averages gradients over processes
        self.best_token_bits = np.zeros(0)  # on the validation text, to save scoring it again

    @property
    def progress(self) -> Progress:
        return self.state.progress

    def start(self, folder: Path, embedding: Embedding, inherits: bool = False) -> None:
        """From the folder's checkpoint or, without one, from what the training text suggests.

        A network that `inherits` its weights starts from them as they are.
        """
        sizes = len(self.batches.tokens), self.network.size, (folder / CHECKPOINT).exists()
        distributed.require_same("their text, their model or their checkpoint", *sizes)
        if process_count() > 1:
            self.model = torch.nn.parallel.DistributedDataParallel(self.objective)
        if self.settings.compile:
            self.network.body.compile()
        if self.settings.tokens_on_device:
            self.batches.move_to(self.device)
        began, tokens, seed = time.perf_counter(), self.batches.tokens, self.batches.seed
        counts = count_tokens(tokens, self.network.body.vocab_size)
        self.network.head.start_training(counts)
        if (folder / CHECKPOINT).exists():
            self.state.load(folder)
            return
        if not inherits:
            initialise(self.network, embedding, self.settings.unigram_bias, tokens, counts, seed)
        self.state.averaged.load_weights(self.network.weights())
        # The schedule may follow this time, so all processes take the same.
        (seconds,) = distributed.all_reduce_max(time.perf_counter() - began)
        self.progress.seconds = self.progress.logged_seconds = seconds

    def _is_bound_by_launches(self) -> bool:
        """The compiler fuses casts itself, and several processes want each gradient early.

        Only our own bodies are known to use every linear layer in every step, and under autocast.
        """
        body = self.network.body
        is_ours = type(body).__module__.startswith("lmresearch.") and not body.pretrained_context
        is_eager_and_alone = not self.settings.compile and process_count() == 1
        return self.use_bf16 and self.device.type == "cuda" and is_ours and is_eager_and_alone

    def _choose_sparse_gradients(self, optimizers: list[Built]) -> None:
        """Sparse gradients make the host wait for a GPU, and NCCL and the compiler refuse them."""
        if self.device.type != "cpu" or process_count() > 1 or self.settings.compile:
            return
        tables = {table for o in optimizers if isinstance(o, UpdateRule) for table in o.tables}
        embedding, head = self.network.body.embedding, self.network.head
        # Added to an exact head's dense gradient, a sparse one saves two passes over the table.
        ends_dense = embedding.weight is head.weight and head.is_exact and head.is_linear
        if not embedding.scale_grad_by_freq:
            embedding.sparse = embedding.weight in tables or ends_dense
        head.sparse_gradient = head.weight in tables

    def fit(self, valid: np.ndarray, folder: Path, log: Log) -> NeuralModel:
        """Train until the budget or the patience runs out; return the best model."""
        settings, budget, progress = self.settings, self.budget, self.progress
        saved_at = time.monotonic()
        validation_cost = len(valid[: settings.validation_tokens]) * self.scoring_cost
        with (
            HeldSignals() as signals,
            progress_bar("training") as show,
            tf32(self.device, self.use_bf16),
        ):
            while not (self.state.best and budget.is_over(progress)):
                began, batch = time.perf_counter(), self.batches[progress.step]
                validate = budget.validates_next(progress, batch.targets, validation_cost)
                lr, norm = self._step(batch, validate)
                if report := progress.step % settings.log_every_steps == 0:
                    norm = norm.cpu()  # the only wait for the device, so it is timed
                progress.seconds, unsaved, signalled = distributed.all_reduce_max(
                    progress.seconds + time.perf_counter() - began,
                    time.monotonic() - saved_at,
                    len(signals.pending),
                )

                if progress.step == 1:
                    progress.startup_seconds = progress.seconds

                validate = validate or budget.is_over(progress)
                if validate or report:
                    values = self._running_figures() | {"lr": lr, "gradient_norm": float(norm)}
                    log.scalars(progress.step, "train", values)
                    reported = {k: fmean(map(float, v)) for k, v in self.objective.scalars.items()}
                    log.scalars(progress.step, "model", reported)
                    if report:
                        show(budget.spent(progress), SPEED.format(**values))
                if validate:
                    self._validate(valid, folder, log)

                every = settings.checkpoint_every_steps
                due = progress.step % every == 0 if every else unsaved > CHECKPOINT_SECONDS
                if due or validate or signalled:
                    self._require_finite()
                    self.state.save(folder)
                    saved_at = time.monotonic()
                if signalled:
                    signals.deliver()
        self.eval_model.network.eval().load_weights(self.state.best)
        return self.eval_model

    def _step(self, batch: Batch, validates: bool = False) -> tuple[float, Tensor]:
        """One update; returns its learning rate and the gradient's norm."""
        settings, state, progress = self.settings, self.state, self.progress
        body, parts = self.network.body, settings.micro_batches * process_count()
        mine = range(process_rank(), parts, process_count())
        self.objective.scalars.clear()
        random = np.random.default_rng([self.batches.seed, progress.step, 1])
        self.network.head.start_step(self.batches.target_ids(batch), random)
        reports = (progress.step + 1) % settings.log_every_steps == 0
        is_logged = reports or validates or self.budget.may_end_next(progress)
        scored = self._positions_to_score(batch, random) if is_logged else np.zeros(0, int)
        self.scored_targets = len(scored)
        if not self.network.head.is_exact:
            state.nats.zero_()
        for i in mine:
            part = batch.part(i, parts)
            inputs, targets = self.batches.rows(part, self.device)
            if self.eval_model.by_line:  # a row that follows a line end starts a text
                inputs[:, 0].masked_fill_(inputs[:, 0] == body.eos, body.first_input)
            places = sent(part.flat_indices_of(scored), self.device) if len(scored) else None
            carried = state.carried.get(i) if batch.continues else None
            carried = carried or body.initial_state(len(inputs))
            averages_now = i == mine[-1] or self.model is self.objective
            with nullcontext() if averages_now else self.model.no_sync():
                with torch.autocast(self.device.type, torch.bfloat16, self.use_bf16):
                    loss, nats, carried = self.model(inputs, targets, carried, places)
                (loss * (process_count() / batch.targets)).backward()
            state.nats += nats
            if body.carries_state:
                state.carried[i] = tuple(tensor.detach() for tensor in carried)

        norm = clip(self.parameters, settings.clip_norm)
        scale = self.budget.lr_scale(progress)
        for optimizer, peaks in zip(state.optimizers, self.peak_lrs, strict=True):
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * scale
            optimizer.step()
        for parameter in self.parameters:
            parameter.grad = None
        progress.step += 1
        progress.tokens += batch.targets

        if settings.average_decay:  # shorter at first, to forget the random start
            decay = min(settings.average_decay, progress.step / (progress.step + 9))
            with torch.no_grad():
                lerp_all([*state.averaged.parameters()], self.parameters, 1 - decay)
        return state.optimizers[0].param_groups[0]["lr"], norm

    def _positions_to_score(self, batch: Batch, random: np.random.Generator) -> np.ndarray:
        """Where the loss is not exact, the curves come from some targets of each logged step."""
        if self.network.head.is_exact:
            return np.zeros(0, int)
        every = self.settings.log_every_steps
        affordable = int(SCORED_SHARE * every * batch.targets / self.scoring_cost)
        return random.permutation(batch.positions())[: max(FEWEST_SCORED, affordable)]

    def _running_figures(self) -> dict[str, float]:
        progress = self.progress
        tokens = progress.tokens - progress.logged_tokens
        (nats,) = distributed.all_reduce(np.array([self.state.nats.item()])).tolist()
        speed = tokens / (progress.seconds - progress.logged_seconds)
        figures = {"tokens_per_second": speed, "peak_memory_gb": peak_memory_gb(self.device)}
        if scored := tokens if self.network.head.is_exact else self.scored_targets:
            self._require_converging(bits := nats / scored / math.log(2))
            figures |= {"bits_per_token": bits, "perplexity": perplexity(bits)}
        self.state.nats.zero_()
        progress.logged_tokens, progress.logged_seconds = progress.tokens, progress.seconds
        return figures

    def _validate(self, valid: np.ndarray, folder: Path, log: Log) -> None:
        settings, progress, began = self.settings, self.progress, time.perf_counter()
        bits = -self.eval_model.log2_probabilities(valid[: settings.validation_tokens])
        progress.validation_seconds += time.perf_counter() - began
        self._require_converging(float(bits.mean()))
        log.validation(progress.step, bits)
        progress.validated_step = progress.step
        progress.validated_share = self.budget.spent(progress)
        if (total := float(bits.sum())) < progress.best_bits:
            progress.best_bits, progress.best_step = total, progress.step
            progress.misses = 0
            self.state.best = self.eval_model.network.weights()
            self.best_token_bits = bits
            self.eval_model.save(folder)
        else:
            progress.misses += 1
            if settings.schedule == "plateau":
                progress.plateau_scale *= settings.plateau_factor

    def _require_finite(self) -> None:
        if not all(parameter.isfinite().all() for parameter in self.parameters):
            self._require_converging(math.nan)

    def _require_converging(self, bits_per_token: float) -> None:
        if not bits_per_token < DIVERGED_BITS:
            raise Diverged(
                f"Training diverged at step {self.progress.step} ({bits_per_token:.4g} bits per "
                "token). Lower optimizer.lr or trainer.clip_norm."
            )
