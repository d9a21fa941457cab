"""Dynamic evaluation (Krause et al. 2018): a network learns from the text that it scores."""

import copy
import math
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lmresearch.models.base import LanguageModel
from lmresearch.models.neural import Network, NeuralModel
from lmresearch.models.neural.body import State
from lmresearch.models.neural.spans import rows
from lmresearch.models.streams import text_spans
from lmresearch.support.console import progress_bar

MAX_CHANGE = 0.1  # of a weight in one update. A rare word's gradient can be far above its usual
FORGETTING = 2e-4  # the share of its distance to the trained weights that a weight loses each token
SAMPLE_BATCHES, SAMPLE_ROWS, SAMPLE_LENGTH = 32, 16, 32  # from which `gradient_scales` estimates
PROGRESS_SEGMENTS = 200  # a longer text shows its progress


class Adapted(NamedTuple):
    """A network, as it is after the segments of a text before `position`."""

    network: Network
    position: int
    state: State


def gradient_scales(model: NeuralModel, train: np.ndarray) -> dict[str, np.ndarray]:
    """For each weight: the root mean square of a token's gradient, plus its tensor's mean one."""
    network, random = model.network, np.random.default_rng(0)
    weights = _learnt(network)
    squares = [*map(torch.zeros_like, weights.values())]
    length = min(SAMPLE_LENGTH, sum(model.windows))
    for starts in random.integers(len(train), size=(SAMPLE_BATCHES, SAMPLE_ROWS)):
        inputs, targets = rows(train, starts, starts + length, network.device)
        with torch.enable_grad():
            logits = network(inputs)[0].flatten(0, 1)
            nats = F.cross_entropy(logits, targets.flatten(), reduction="sum")
        for square, gradient in zip(squares, _gradients(nats, weights), strict=True):
            square.addcmul_(gradient, gradient, value=1 / (SAMPLE_BATCHES * targets.numel()))
    roots = (square.sqrt().cpu().numpy() for square in squares)
    return {name: root + root.mean() + 1e-12 for name, root in zip(weights, roots, strict=True)}


def _learnt(network: Network) -> dict[str, Tensor]:
    return {name: weight for name, weight in network.named_parameters() if weight.requires_grad}


def _gradients(nats: Tensor, weights: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
    return torch.autograd.grad(nats, [*weights.values()], materialize_grads=True)


class DynamicModel(LanguageModel):
    """After each `segment` tokens are scored, a copy of the network takes one step on them."""

    def __init__(
        self, model: NeuralModel, scales: Mapping[str, np.ndarray], lr: float, segment: int
    ) -> None:
        self.static, self.vocab_size, self.eos = model, model.vocab_size, model.eos
        self.trained, self.device = _learnt(model.network), model.network.device
        self.rates = {
            name: lr / torch.tensor(scales[name], device=self.device) for name in self.trained
        }
        self.segment, self.warm_up = segment, 0
        if not model.body.carries_state:  # a segment and the tokens before it fill one window
            self.segment = min(segment, -(-sum(model.windows) // 2))
            self.warm_up = sum(model.windows) - self.segment

    def _start(self) -> Adapted:
        return Adapted(self.static.network, 0, self.static.body.initial_state(1))

    def _logits(self, past: Adapted, inputs: Tensor) -> tuple[Tensor, State]:
        """For the segment from `past.position`, as far as `inputs` reach."""
        context = min(self.warm_up, past.position)
        window = inputs[None, past.position - context : past.position + self.segment]
        hidden, state = past.network.body.forward(window, past.state)
        return past.network.head.logits(hidden[0, context:]), state

    def _learn(self, past: Adapted, stream: Tensor, end: int) -> tuple[Tensor, Adapted]:
        """Score the whole segments up to `end`, and learn from each. `past` is left as it was."""
        starts = range(past.position, end - self.segment + 1, self.segment)
        network = copy.deepcopy(past.network) if starts else past.network
        weights, state = _learnt(network), past.state
        # Made at once, since a small tensor kept from each step would fragment the heap.
        nats = torch.empty(len(starts), self.segment, device=self.device)
        is_long = len(starts) >= PROGRESS_SEGMENTS
        with progress_bar("dynamic evaluation") if is_long else nullcontext() as show:
            for i, start in enumerate(starts):
                with torch.enable_grad():
                    logits, after = self._logits(Adapted(network, start, state), stream)
                    targets = stream[start + 1 : start + 1 + self.segment]
                    each = F.cross_entropy(logits, targets, reduction="none")
                    gradients = _gradients(each.sum(), weights)
                for (name, weight), gradient in zip(weights.items(), gradients, strict=True):
                    weight -= (gradient * self.rates[name]).clamp_(-MAX_CHANGE, MAX_CHANGE)
                    weight.lerp_(self.trained[name], FORGETTING * self.segment)
                nats[i] = each
                if network.body.carries_state:
                    state = tuple(part.detach() for part in after)
                if show:
                    show(i / len(starts), f"{start:,} tokens")
        return nats.flatten(), Adapted(network, past.position + nats.numel(), state)

    def _stream(self, tokens: np.ndarray) -> Tensor:
        ids = np.append(self.static.body.first_input, tokens).astype(np.int64)
        return torch.tensor(ids, device=self.device)

    def log2_probabilities(self, tokens: np.ndarray, by_line: bool = False) -> np.ndarray:
        nats = torch.empty(len(tokens), device=self.device)
        with self.static.exactly():
            for start, end in zip(*text_spans(tokens, self.eos, by_line), strict=True):
                stream = self._stream(tokens[start:end])
                learnt, past = self._learn(self._start(), stream, end - start)
                nats[start : start + past.position] = learnt
                if len(rest := stream[past.position + 1 :]):
                    logits = self._logits(past, stream[:-1])[0]
                    nats[end - len(rest) : end] = F.cross_entropy(logits, rest, reduction="none")
        return nats.double().cpu().numpy() / -math.log(2)

    def step(self, tokens: np.ndarray, state: Any = None) -> tuple[np.ndarray, Any]:
        """The state holds, for each row, its text and its own weights."""
        logits, states = [], []
        state = state or [([], self._start())] * len(tokens)
        with self.static.exactly():
            for row, (text, past) in zip(tokens, state, strict=True):
                stream = self._stream(text := np.append(text, row))
                past = self._learn(past, stream, len(text))[1]
                logits.append(self._logits(past, stream)[0][-1])
                states.append((text, past))
        return torch.stack(logits).double().softmax(1).cpu().numpy(), states

    @property
    def parameters(self) -> int:
        return self.static.parameters
