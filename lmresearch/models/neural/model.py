"""A network as a language model: scored in fp32, over windows that depend on position alone."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmresearch.models.base import LanguageModel
from lmresearch.models.neural.body import ONE_PASS, State, Windows
from lmresearch.models.neural.fast.softmax import chunk_rows
from lmresearch.models.neural.head import log_probabilities
from lmresearch.models.neural.network import Network
from lmresearch.models.neural.spans import cut_spans, rows
from lmresearch.models.neural.storage import load_tensors, save_tensors
from lmresearch.models.neural.torch_state import tf32
from lmresearch.models.streams import text_spans
from lmresearch.support.console import progress_bar
from lmresearch.support.lists import grouped

WEIGHTS = "model.safetensors"
CPU_TOKENS, GPU_TOKENS = 1 << 12, 1 << 14  # in one call of the body
CPU_HIDDEN = 1 << 20  # numbers in one layer's output; more would leave the processor's cache
TIME_CHUNK = 64  # a body that carries its state reads long windows this much at a time
LONGEST_CHUNK = 256  # or up to this much, if there are few of them
LONG_SCORING = 10**12  # tokens times parameters, above which scoring shows its progress


class DecodingState(NamedTuple):
    """The position and hidden state of a batch during generation."""

    position: int  # of the token to predict
    recent: Tensor  # the last inputs, to warm up the next window, (batch, time)
    state: State
    hidden: Tensor  # (batch, width)


class NeuralModel(LanguageModel):
    """`network` is the `nn.Module`. With `by_line`, each line is a text of its own."""

    def __init__(
        self,
        network: Network,
        by_line: bool = False,
        windows: Windows | None = None,
        shard: Callable[[np.ndarray], np.ndarray] = np.asarray,
        all_reduce: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> None:
        """Among several processes, `shard` picks our windows and `all_reduce` sums the scores."""
        self.windows = windows or network.body.windows
        self._shard, self._all_reduce = shard, all_reduce
        self.network, self.body, self.by_line = network, network.body, by_line
        self.vocab_size, self.eos = self.body.vocab_size, self.body.eos
        self.batch_tokens = CPU_TOKENS if network.device.type == "cpu" else GPU_TOKENS
        if network.device.type == "cpu" and not self.body.carries_state:
            self.batch_tokens = min(CPU_TOKENS, CPU_HIDDEN // self.body.width)

    @contextmanager
    def exactly(self) -> Iterator[None]:
        """No dropout, no gradients and no TF32."""
        was_training = self.network.training
        if was_training:
            self.network.eval()
        try:
            with torch.no_grad(), tf32(self.network.device, allowed=False):
                yield
        finally:
            if was_training:
                self.network.train()

    def log2_probabilities(self, tokens: np.ndarray, by_line: bool = False) -> np.ndarray:
        return self.score(tokens, by_line)

    def score(
        self, tokens: np.ndarray, by_line: bool, vectors: np.ndarray | None = None
    ) -> np.ndarray:
        """`log2_probabilities`. The hidden vectors go into `vectors` (tokens, width), if given."""
        texts = text_spans(tokens, self.eos, by_line or self.by_line)
        firsts, ends, origins = cut_spans(*texts, self.windows.targets)
        starts = np.maximum(origins, firsts - self.windows.warm_up)
        # Of the windows that start where their text does, the longest scores for all.
        is_longest = np.append(starts[1:] != starts[:-1], True)[: len(starts)]
        firsts = np.where(starts == origins, origins, firsts)
        starts, firsts, ends, origins = (x[is_longest] for x in (starts, firsts, ends, origins))
        stream = np.append(tokens, self.eos)
        result = np.zeros(len(tokens))
        longest_first = self._shard(np.argsort(starts - ends, kind="stable"))
        is_long = len(tokens) * self.network.size > LONG_SCORING
        with self.exactly(), progress_bar("scoring") if is_long else nullcontext() as show:
            while len(longest_first):
                if show:
                    show(1 - len(longest_first) / len(starts), f"of {len(tokens):,} tokens")
                time = int(ends[longest_first[0]] - starts[longest_first[0]])
                time = min(time, TIME_CHUNK) if self.body.carries_state else time
                batch, longest_first = np.split(longest_first, [max(1, self.batch_tokens // time)])
                windows = starts[batch], firsts[batch], ends[batch], origins[batch]
                for positions, hidden, targets in self._read_windows(stream, *windows):
                    values = log_probabilities(self.network.head, hidden, targets)
                    result[positions] = values.cpu().numpy()
                    if vectors is not None:
                        vectors[positions] = hidden.cpu().numpy()
        return self._all_reduce(result) / math.log(2)

    def distributions(
        self, tokens: np.ndarray, positions: np.ndarray, by_line: bool = False
    ) -> Iterator[np.ndarray]:
        vectors = np.zeros((len(tokens), self.body.width), np.float32)
        self.score(tokens, by_line, vectors)
        head = self.network.head
        for hidden in torch.from_numpy(vectors[positions]).split(chunk_rows(head.weight)):
            with self.exactly():
                p = head.logits(hidden.to(self.network.device)).double().softmax(1)
            yield from p.cpu().numpy()

    def _read_windows(
        self,
        stream: np.ndarray,
        starts: np.ndarray,
        firsts: np.ndarray,
        ends: np.ndarray,
        origins: np.ndarray,
    ) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
        """Read each row from its start to its end. From its first target on, yield the
        positions, their hidden vectors and their targets. A row's text starts at its origin."""
        state, longest = self.body.initial_state(len(starts)), int((ends - starts).max())
        time = longest
        if self.body.carries_state:
            time = min(max(TIME_CHUNK, self.batch_tokens // len(starts)), LONGEST_CHUNK)
        for offset in range(0, longest, time):
            begin = starts + offset
            until = np.minimum(begin + time, ends)
            inputs, targets = rows(stream, begin, until, self.network.device)
            if not offset:
                inputs[starts == origins, 0] = self.body.first_input
            hidden, state = self.body.forward(inputs, state)  # never the compiled form
            positions = begin[:, None] + np.arange(inputs.shape[1])
            scored = np.nonzero((positions >= firsts[:, None]) & (positions < ends[:, None]))
            if len(scored[0]):
                yield positions[scored], hidden[scored], targets[scored]

    def step(self, tokens: np.ndarray, state: Any = None) -> tuple[np.ndarray, Any]:
        if state is None:
            tokens = np.hstack([np.full((len(tokens), 1), self.body.first_input), tokens])
        inputs = torch.tensor(tokens, dtype=torch.int64, device=self.network.device)
        with self.exactly():
            if self.by_line:  # each row starts again at its own line ends
                state = [*map(self._read_line, inputs, state or [None] * len(inputs), strict=True)]
            else:
                state = self._read(inputs, state)
            logits = self.network.head.logits(self.hidden_of(state))
            return logits.double().softmax(1).cpu().numpy(), state

    def step_beam(
        self, texts: Sequence[list[int]], states: Sequence[Any]
    ) -> tuple[np.ndarray, list[Any]]:
        """Reading short texts again in one batch is faster than a call for each state."""
        p = np.empty((len(texts), self.vocab_size))
        for alike in grouped(range(len(texts)), lambda i: len(texts[i])):
            p[alike] = self.step(np.array([texts[i] for i in alike], np.int64))[0]
        return p, [None] * len(texts)

    def hidden_of(self, state: Any) -> Tensor:
        """The vectors (batch, width) from which `step` predicted, given the state it returned."""
        return torch.cat([row.hidden for row in state]) if self.by_line else state.hidden

    def _read_line(self, inputs: Tensor, past: DecodingState | None) -> DecodingState:
        if len(ends := torch.nonzero(inputs == self.eos)):
            inputs, past = inputs[int(ends[-1]) :].clone(), None
            inputs[0] = self.body.first_input
        return self._read(inputs[None], past)

    def _read(self, inputs: Tensor, past: DecodingState | None) -> DecodingState:
        """Advance through the same windows that scoring uses."""
        if past and not inputs.shape[1]:
            return past
        targets, warm_up = self.windows
        before = past.position if past else -1
        position = before + inputs.shape[1]
        recent = torch.cat([past.recent, inputs], dim=1) if past else inputs
        first = position // targets * targets
        if past and past.state and (first <= before or first <= warm_up):
            state = past.state
        else:
            inputs = recent[:, max(0, first - warm_up) - position - 1 :]
            state = self.body.initial_state(len(inputs))
        for part in inputs.split(LONGEST_CHUNK, dim=1) if self.body.carries_state else [inputs]:
            hidden, state = self.body.forward(part, state)
        kept = warm_up + (1 if state else targets)  # without a state, each step reads its window
        return DecodingState(position, recent[:, -kept:], state, hidden[:, -1])

    @property
    def parameters(self) -> int:
        return self.network.size

    def describe(self) -> dict[str, Any]:
        unbroken = self.windows.targets == ONE_PASS
        context = None if unbroken else self.body.context_tokens or sum(self.windows)
        windows = {"stride": self.windows.targets, "warm_up": self.windows.warm_up}
        protocol = {"context_tokens": context, "across_lines": not self.by_line}
        return {"protocol": protocol | (windows if context else {})}

    def save(self, folder: Path) -> None:
        save_tensors(folder / WEIGHTS, self.network.weights())

    def load(self, folder: Path) -> None:
        self.network.load_weights(load_tensors(folder / WEIGHTS)[0])
        self.network.eval()
