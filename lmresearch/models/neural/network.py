"""A body under the head, and its weights as plain tensors."""

from collections.abc import Mapping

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
        tables = {*self.lookup_tables, self.head.weight}
        rest = sum(p.numel() for p in {*self.parameters()} - tables)
        size = self.head.weight.shape[1]
        return (rest + size * self.body.vocab_size) / (rest + size * self.head.words_per_step)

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
