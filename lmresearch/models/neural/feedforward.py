"""Bodies that look at a fixed number of recent tokens. Their state is those tokens."""

from itertools import pairwise
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from lmresearch.models.neural.body import Body, State, Windows
from lmresearch.models.neural.fast.products import Linear


class FixedContext(Body):
    """A summary of the last `context_tokens` tokens, passed through `layers` dense layers."""

    @property
    def context_tokens(self) -> int:
        raise NotImplementedError

    @property
    def windows(self) -> Windows:
        return Windows(targets=4096, warm_up=self.context_tokens)

    def summarise(self, tokens: Tensor) -> Tensor:
        """One vector for each position that has a whole context up to it."""
        raise NotImplementedError

    def build_dense(self, summary_size: int) -> None:
        sizes = [summary_size] + [self.width] * self.layers
        self.dense = nn.ModuleList(Linear(*pair) for pair in pairwise(sizes))

    def initial_state(self, batch: int) -> State:
        return (self.start_markers(batch, self.context_tokens - 1),)

    def forward(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        recent = torch.cat([*state, tokens], dim=1)
        hidden = self.summarise(recent)
        for layer in self.dense:
            hidden = self.drop(F.gelu(layer(hidden)))
        return hidden, (recent[:, tokens.shape[1] :],)


class FeedForward(FixedContext):
    """Bengio et al. (2003): concatenate the last n-1 embeddings, so their order matters."""

    order: Annotated[int, Meta(ge=2, le=1024)] = 5

    @property
    def context_tokens(self) -> int:
        return self.order - 1

    def build(self) -> None:
        self.build_dense(self.context_tokens * self.input_size)

    def summarise(self, tokens: Tensor) -> Tensor:
        vectors, time = self.embed(tokens), tokens.shape[1] - self.context_tokens + 1
        return torch.cat([vectors[:, i : i + time] for i in range(self.context_tokens)], dim=2)


class DAN(FixedContext):
    """Iyyer et al. (2015): average the embeddings of the line so far, up to `window` of them."""

    window: Annotated[int, Meta(ge=1, le=4096)] = 16

    @property
    def context_tokens(self) -> int:
        return self.window

    def build(self) -> None:
        self.build_dense(self.input_size)

    def summarise(self, tokens: Tensor) -> Tensor:
        vectors, newest = self.embed(tokens), slice(self.window - 1, None)
        position = torch.arange(tokens.shape[1], device=tokens.device)
        age = position[newest, None] - position
        line = (tokens == self.eos).cumsum(1)  # <eos> opens the next line
        counted = (age >= 0) & (age < self.window) & (line[:, newest, None] == line[:, None])
        return counted.to(vectors.dtype) @ vectors / counted.sum(2, keepdim=True)
