"""The training loop."""

import copy
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lmresearch.evaluation.evaluator import HeldOut, perplexity
from lmresearch.models.neural import Network, NeuralModel
from lmresearch.models.neural.model import tf32
from lmresearch.support.console import progress_bar
from lmresearch.support.errors import Diverged
from lmresearch.training.batches import Batch, Batches
from lmresearch.training.checkpoint import CHECKPOINT, Progress, TrainingState
from lmresearch.training.device import choose_device, choose_precision
from lmresearch.training.embeddings import Embedding
from lmresearch.training.interrupts import deferred_interrupts
from lmresearch.training.optimizers import Optimizer
from lmresearch.training.settings import TrainerSettings

DIVERGED_BITS = 64  # a token; guessing among the largest vocabulary takes 26
AUTO_VALIDATIONS = 10
CHECKPOINT_SECONDS = 60
SPEED = "{bits_per_token:.3f} bits/token  {tokens_per_second:,.0f} tokens/s"

Log = Callable[[int, str, dict[str, float]], None]  # step, split, values


class Trainer:
    def __init__(
        self,
        network: Network,
        optimizer: Optimizer,
        settings: TrainerSettings,
        tokens: np.ndarray,
        by_line: bool,
        seed: int,
    ) -> None:
        self.settings, self.by_line, body = settings, by_line, network.body
        self.device = choose_device(settings.device)
        mixed = choose_precision(settings.precision, self.device) == "bf16"
        self.dtype = torch.bfloat16 if mixed else torch.float32

        length = settings.sequence_length
        if not body.carries_state:
            length = min(length, sum(body.windows))
        eos = body.eos if by_line else None
        self.batches = Batches(tokens, settings.batch_size, length, seed, body.carries_state, eos)
        self.steps = settings.step_budget(self.batches.steps_per_epoch)

        # Added to the head's dense gradient, a sparse one saves two passes over the table.
        body.embedding.sparse = body.tied and self.device.type == "cpu"
        self.network = network.to(self.device).train()
        self.parameters: list[Tensor] = [*network.parameters()]
        averaged = copy.deepcopy(network) if settings.average_decay else network
        optimizers = optimizer.build(network, self.dtype)
        self.peak_lrs = [[group["lr"] for group in o.param_groups] for o in optimizers]
        self.state = TrainingState(
            network, averaged, optimizers, torch.zeros((), device=self.device)
        )
        self.model = NeuralModel(averaged, by_line)
        self.best_token_bits = np.zeros(0)  # on the validation text, to save scoring it again

    @property
    def progress(self) -> Progress:
        return self.state.progress

    def start(self, folder: Path, embedding: Embedding) -> None:
        """From the folder's checkpoint or, without one, from what the training text suggests."""
        if (folder / CHECKPOINT).exists():
            self.state.load(folder)
            return
        began, tokens, table = (
            time.perf_counter(),
            self.batches.tokens,
            self.network.body.embedding.weight,
        )
        parts = np.array_split(tokens, len(tokens) // 2**22 + 1)
        counts = sum((np.bincount(p, minlength=len(table)) for p in parts), np.zeros(len(table)))
        if self.settings.unigram_bias:
            self.network.head.bias.data.copy_(
                torch.from_numpy(np.log((counts + 1) / (counts + 1).mean()))
            )
        if (
            vectors := embedding.vectors(tokens, counts, table.shape[1], self.batches.seed)
        ) is not None:
            table.data.copy_(
                torch.from_numpy(vectors / vectors.std()) * float(table.detach().std())
            )
            self.progress.seconds = self.progress.logged_seconds = time.perf_counter() - began
        self.state.averaged.load_weights(self.network.weights())

    def fit(self, valid: HeldOut, folder: Path, log: Log) -> NeuralModel:
        """Train until the budget or the patience runs out; return the best model."""
        settings, progress, saved_at = self.settings, self.progress, time.monotonic()
        with (
            deferred_interrupts() as interrupted,
            progress_bar("training") as show,
            tf32(self.device, allowed=self.dtype != torch.float32),
        ):
            while not (self.state.best and self._is_over()):
                began = time.perf_counter()
                lr, norm = self._step(self.batches[progress.step])
                progress.seconds += time.perf_counter() - began

                validate = self._is_over() or self._validation_is_due(len(valid.tokens))
                if validate or progress.step % settings.log_every_steps == 0:
                    values = self._running_figures() | {"lr": lr, "gradient_norm": float(norm)}
                    log(progress.step, "train", values)
                    show(self._share(progress.step), SPEED.format(**values))
                if validate:
                    self._validate(valid, folder, log)

                every = settings.checkpoint_every_steps
                overdue = time.monotonic() - saved_at > CHECKPOINT_SECONDS
                due = progress.step % every == 0 if every else overdue
                if due or validate or interrupted.is_set():
                    self._require_finite()
                    self.state.save(folder)
                    saved_at = time.monotonic()
                if interrupted.is_set():
                    raise KeyboardInterrupt
        self.model.network.load_weights(self.state.best)
        self.model.network.eval()
        return self.model

    def _step(self, batch: Batch) -> tuple[float, Tensor]:
        """One update; returns its learning rate and the gradient's norm."""
        settings, state, progress = self.settings, self.state, self.progress
        targets = int((batch.rows[1] >= 0).sum())
        parts = torch.from_numpy(batch.rows).to(self.device).chunk(settings.micro_batches, dim=1)
        for i, part in enumerate(parts):
            carried = state.carried.get(i) if batch.continues else None
            carried = carried or self.network.body.initial_state(part.shape[1])
            with torch.autocast(self.device.type, torch.bfloat16, self.dtype != torch.float32):
                nats, carried = self.network(*part, carried)
            (nats / targets).backward()
            state.nats += nats.detach()
            if self.network.body.carries_state:
                state.carried[i] = tuple(tensor.detach() for tensor in carried)

        norm = _clip([p.grad for p in self.parameters if p.grad is not None], settings.clip_norm)
        scale = settings.lr_scale(self._share(progress.step), self._share(progress.step + 1))
        for optimizer, peaks in zip(state.optimizers, self.peak_lrs, strict=True):
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * scale * progress.plateau_scale
            optimizer.step()
        for parameter in self.parameters:
            parameter.grad = None
        progress.step += 1
        progress.tokens += targets

        if settings.average_decay:  # shorter at first, to forget the random start
            decay = min(settings.average_decay, progress.step / (progress.step + 9))
            with torch.no_grad():
                torch._foreach_lerp_([*state.averaged.parameters()], self.parameters, 1 - decay)
        return state.optimizers[0].param_groups[0]["lr"], norm

    def _share(self, step: int) -> float:
        """How much of the budget is spent, by whichever limit is nearer."""
        return max(
            step / self.steps, self.progress.seconds / (self.settings.max_seconds or math.inf)
        )

    def _is_over(self) -> bool:
        out_of_patience = self.progress.misses >= (self.settings.patience or math.inf)
        return out_of_patience or self._share(self.progress.step) >= 1

    def _validation_is_due(self, valid_tokens: int) -> bool:
        progress, every = self.progress, self.settings.validate_every_steps
        if every != "auto":
            return (
                progress.step % (self.batches.steps_per_epoch if every == "epoch" else every) == 0
            )
        # At each tenth of the budget, unless validating would then take much of the time.
        tenths = [
            int(AUTO_VALIDATIONS * s)
            for s in (progress.validated_share, self._share(progress.step))
        ]
        trained = progress.tokens * (1 - progress.validated_step / progress.step)
        cost = min(valid_tokens, self.settings.validation_tokens)
        return tenths[1] > tenths[0] and trained >= 8 * cost

    def _running_figures(self) -> dict[str, float]:
        progress = self.progress
        tokens = progress.tokens - progress.logged_tokens
        bits = float(self.state.nats) / tokens / math.log(2)
        speed = tokens / (progress.seconds - progress.logged_seconds)
        self.state.nats.zero_()
        progress.logged_tokens, progress.logged_seconds = progress.tokens, progress.seconds
        self._require_converging(bits)
        return {"bits_per_token": bits, "perplexity": perplexity(bits), "tokens_per_second": speed}

    def _validate(self, valid: HeldOut, folder: Path, log: Log) -> None:
        settings, progress, began = self.settings, self.progress, time.perf_counter()
        bits = -self.model.log2_probabilities(valid.tokens[: settings.validation_tokens])
        metrics = valid.metrics(bits)
        progress.validation_seconds += time.perf_counter() - began
        self._require_converging(metrics["bits_per_token"])
        log(progress.step, "valid", metrics)
        progress.validated_step, progress.validated_share = (
            progress.step,
            self._share(progress.step),
        )
        if metrics["bits"] < progress.best_bits:
            progress.best_bits, progress.best_step, progress.misses = (
                metrics["bits"],
                progress.step,
                0,
            )
            self.state.best = self.model.network.weights()
            self.best_token_bits = bits
            self.model.save(folder)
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


def _clip(gradients: list[Tensor], limit: float | None) -> Tensor:
    """Scale the gradients down to a joint norm of `limit`; return the norm they had."""
    norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
    if limit and not (norm.is_cpu and norm <= limit):
        torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1))
    return norm
