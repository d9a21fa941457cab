"""Bodies whose state is a hidden vector, carried from batch to batch."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from lmresearch.models.neural.body import ONE_PASS, Body, State, Windows
from lmresearch.models.neural.fast.dropout import dropout
from lmresearch.models.neural.fast.recurrence import CELLS, recurrent_layer
from lmresearch.support.settings import Rate


class Cell(Body):
    """A new recurrent cell: define `step`, and it is unrolled over time."""

    def initial_state(self, batch: int) -> State:
        return (self.embedding.weight.new_zeros(batch, self.width),)

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        """From one embedding (batch, input_size) to one output (batch, width)."""
        raise NotImplementedError

    def forward(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        outputs = []
        for x in self.embed(tokens).unbind(1):
            output, state = self.step(x, state)
            outputs.append(output)
        return self.drop(torch.stack(outputs, dim=1)), state


class Recurrent(Body):
    """Layers of one of PyTorch's fused cells, with the dropouts of Merity et al. (2017)."""

    mode: ClassVar[str]  # a key of `CELLS`
    state_parts: ClassVar[int] = 1

    locked_dropout: bool = False  # one mask for all time steps
    weight_dropout: Rate = 0.0  # of the hidden-to-hidden weights
    unbroken: bool = False  # evaluate in one pass, which cannot be batched

    @property
    def windows(self) -> Windows:
        return Windows(targets=ONE_PASS, warm_up=0) if self.unbroken else super().windows

    def build(self) -> None:
        sizes = [self.input_size] + [self.width] * (self.layers - 1)
        # Only the cells' weights are kept, since torch.compile refuses to trace their modules.
        cells = (CELLS[self.mode](size, self.width) for size in sizes)
        self.cells = nn.ModuleList(nn.ParameterDict([*c.named_parameters()]) for c in cells)

    def initial_state(self, batch: int) -> State:
        zeros = self.embedding.weight.new_zeros(1, batch, self.width)
        return (zeros,) * (self.layers * self.state_parts)

    def forward(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        hidden = self.embed(tokens.T)  # time first
        after: list[Tensor] = []
        for i, cell in enumerate(self.cells):
            mine = state[i * self.state_parts : (i + 1) * self.state_parts]
            hidden, *final = self.run_layer(cell, hidden, mine)
            hidden, after = self.drop(hidden), after + final
        return hidden.transpose(0, 1), tuple(after)

    def run_layer(self, cell: Any, x: Tensor, state: State) -> State:
        """The outputs, then the parts of the final state."""
        dtype = x.dtype if x.is_cpu else self.embedding.weight.dtype  # cuDNN uses TF32
        weights = [weight.to(dtype) for weight in cell.values()]
        weights[1] = dropout(weights[1], self.weight_dropout * self.training)
        with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
            return recurrent_layer(
                x.to(dtype), [part.to(dtype) for part in state], self.mode, weights
            )

    def mask_shape(self, x: Tensor) -> tuple[int, ...] | None:
        return (1, *x.shape[1:]) if self.locked_dropout else None


class Elman(Recurrent):
    """Elman (1990): h = tanh(W x + V h + b)."""

    mode = "rnn_tanh"


class GRU(Recurrent):
    """Cho et al. (2014): gates decide how much of h to read and how much to replace."""

    mode = "gru"


class LSTM(Recurrent):
    """Hochreiter and Schmidhuber (1997): a gated memory c beside h."""

    mode, state_parts = "lstm", 2
