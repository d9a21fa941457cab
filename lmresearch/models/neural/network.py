"""A body under the head, and its weights as plain tensors."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from lmresearch.models.neural.body import Body, State
from lmresearch.models.neural.head import Head


class Network(nn.Module):
    """A plain `nn.Module`, from token ids to the logits of each next token."""

    def __init__(self, body: Body, head: Head | None = None) -> None:
        super().__init__()
        self.body, self.head = body, head or Head(body=body)

    @property
    def device(self) -> torch.device:
        return self.head.bias.device

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def lookup_tables(self) -> list[Tensor]:
        """The weights of which a training step reads only some rows."""
        tables = [m.weight for m in self.body.modules() if isinstance(m, nn.Embedding)]
        if self.head.words_per_step < self.body.vocab_size:
            return [*dict.fromkeys([*tables, self.head.weight])]
        return [table for table in tables if table is not self.head.weight]

    @property
    def scoring_cost(self) -> float:
        """The weights that a token's exact score reads, over those that its training loss reads."""
        return self._weights_read(self.body.vocab_size) / self._weights_read(
            self.head.words_per_step
        )

    def training_flops(self, length: int, targets: int) -> float:
        """For one token, in rows of `length` and batches of `targets` tokens.

        A weight costs a multiplication and an addition, and the backward pass twice the forward.
        A module with products of its own, as attention has, reports them in `mixing_flops`.
        """
        modules: Any = self.modules()
        mixing = sum(m.mixing_flops(length) for m in modules if hasattr(m, "mixing_flops"))
        return 3 * (2 * self._weights_read(self.head.mean_words(targets)) + mixing)

    def _weights_read(self, words: float) -> float:
        """By a token for which the head computes so many logits. Looking up a row is free."""
        tables = {*self.lookup_tables, self.head.weight}
        rest = sum(p.numel() for p in {*self.parameters()} - tables)
        return rest + self.head.weight.shape[1] * words

    def forward(self, tokens: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """From ids (batch, time) to logits (batch, time, vocab_size), and the state after them."""
        hidden, state = self.body(tokens, state or self.body.initial_state(len(tokens)))
        return self.head.logits(hidden), state

    def weights(self) -> dict[str, Tensor]:
        """A copy on the CPU, with tied weights once."""
        return {name: x.detach().to("cpu", copy=True) for name, x in self._stored().items()}

    @torch.no_grad()
    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        stored = self._stored()
        # In format 1, a block's mixer is called its attention.
        weights = {
            n if n in stored else n.replace(".attention", ".mixer"): x for n, x in weights.items()
        }
        if {n: x.shape for n, x in stored.items()} != {n: x.shape for n, x in weights.items()}:
            raise ValueError("the weights do not fit the model's settings")
        for name, tensor in stored.items():
            tensor.copy_(weights[name])

    def _stored(self) -> dict[str, Tensor]:
        unique = dict(self.named_parameters()) | dict(self.named_buffers())
        return {name: unique[name] for name in self.state_dict() if name in unique}
