"""What an architecture has to define."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, dataclass_transform

import torch
from msgspec import Meta
from torch import Tensor, nn

from lmresearch.models.neural.fast.dropout import dropout
from lmresearch.models.neural.fast.products import compute_dtype
from lmresearch.support.errors import UserError
from lmresearch.support.job import Job
from lmresearch.support.settings import Positive, Rate

State = tuple[Tensor, ...]
Width = Annotated[int, Meta(ge=1, le=1 << 16)]
Depth = Annotated[int, Meta(ge=1, le=256)]
ONE_PASS = 2**62  # as the targets of a window


class Windows(NamedTuple):
    """Held-out text is scored `targets` tokens at a time, each time after `warm_up` others."""

    targets: int
    warm_up: int

    @classmethod
    def strided(cls, context: int, stride: int | None) -> Windows:
        """Windows of `context` tokens that start every `stride`, or every half window."""
        stride = stride or max(1, context // 2)
        if stride > context:
            raise UserError(f"model.stride cannot exceed model.context, {context}.")
        return cls(targets=stride, warm_up=context - stride)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Settings:
    """The annotated attributes of a subclass are its settings, and inherited ones stay."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False, kw_only=True)  # type: ignore[call-overload]


class Body(Settings, nn.Module):
    """An architecture, from token ids to the hidden vectors that the head reads."""

    estimator: ClassVar[str] = "lmresearch.training:NeuralEstimator"
    child_choices: ClassVar[dict[str, str]] = {}  # options that suit training it further
    carries_state = True  # from one training batch to the next
    pretrained_context = 0  # the length of the rows that it learnt from before any run of ours
    checked_tokens = ONE_PASS  # of a row, at most, in the check that it cannot see the future
    logit_cap = 0.0  # above 0, the head squashes the logits to within it, as Gemma 2 does

    vocab_size: int
    eos: int
    width: Width = 256
    embedding_size: Width | Literal["half"] | None = None  # of the width; None: all of it
    layers: Depth = 1
    tied: bool = True
    dropout: Rate | None = 0.0  # None is settled by the size of the training text
    input_dropout: Rate | None = None  # None: `dropout`
    embedding_dropout: Rate = 0.0  # of whole words
    init_range: Positive = 0.1  # of the embeddings and the head
    embedding_scale: Positive = 1.0  # of the embeddings as inputs, but not in a tied head

    def __post_init__(self) -> None:
        nn.Module.__init__(self)
        size = self.embedding_size or self.width
        self.input_size = -(-self.width // 2) if size == "half" else size
        self.embedding = nn.Embedding(self.vocab_size, self.input_size)
        nn.init.uniform_(self.embedding.weight, -self.init_range, self.init_range)
        self.build()

    def build(self) -> None:
        """Make the layers."""

    def initial_state(self, batch: int) -> State:
        """The state at the start of a text."""
        return ()

    def forward(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """From ids (batch, time) to hidden (batch, time, width), and the state after them."""
        raise NotImplementedError

    @classmethod
    def resolve(cls, job: Job) -> Job:
        """The job, with this body's settings and the trainer's made to agree."""
        return job

    @classmethod
    def unused_settings(cls, settings: Mapping[str, Any]) -> dict[str, str]:
        """Each key that has no effect on a body with these settings, and why."""
        return {} if cls.carries_state else {"trainer.carry_steps": "a body that carries no state"}

    @property
    def windows(self) -> Windows:
        return Windows(targets=4096, warm_up=256)

    @property
    def first_input(self) -> int:
        """The id from which a text's first token is predicted."""
        return self.eos

    @property
    def context_tokens(self) -> int | None:
        """The most tokens that a prediction can depend on, if its window does not decide that."""
        return None

    def embed(self, tokens: Tensor) -> Tensor:
        """From ids (...) to (..., input_size), with the embeddings' dropouts."""
        vectors = self.embedding(tokens)
        if self.training and self.embedding_dropout:
            kept = dropout(vectors.new_ones(self.vocab_size, 1), self.embedding_dropout)
            vectors = vectors * kept[tokens]
        if self.embedding_scale != 1:
            vectors = vectors * self.embedding_scale
        return self.drop(vectors.to(compute_dtype(vectors)), self.input_dropout)

    def drop(self, x: Tensor, rate: float | None = None) -> Tensor:
        rate = self.dropout if rate is None else rate
        return dropout(x, rate, self.mask_shape(x)) if self.training and rate else x

    def mask_shape(self, x: Tensor) -> tuple[int, ...] | None:
        """The shape of a dropout mask for `x`, if it is shared along some dimensions."""
        return None

    def start_markers(self, batch: int, length: int) -> Tensor:
        return torch.full((batch, length), self.eos, device=self.embedding.weight.device)
