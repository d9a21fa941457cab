"""A decoder of pre-norm blocks, each of which mixes across time and then across features."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta
from torch import Tensor, nn

from lmresearch.models.neural.attention import Attention
from lmresearch.models.neural.body import Body, State, Windows
from lmresearch.models.neural.fast.products import Linear
from lmresearch.support.errors import UserError
from lmresearch.support.job import Job
from lmresearch.support.settings import Count


class Block(nn.Module):
    """`mixer(x, state)` gives `(y, state)`, with x and y of shape (batch, time, width).

    A mixer's state is `()` at the start of a window. One that keeps no cache returns `()`.
    """

    def __init__(self, width: int, mixer: nn.Module) -> None:
        super().__init__()
        self.mixer_norm, self.mixer = nn.LayerNorm(width, bias=False), mixer
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, bias=False),
            Linear(width, 4 * width, bias=False),
            nn.GELU(),
            Linear(4 * width, width, bias=False),
        )

    def forward(
        self, x: Tensor, state: State, drop: Callable[[Tensor], Tensor] = lambda x: x
    ) -> tuple[Tensor, State]:
        mixed, state = self.mixer(self.mixer_norm(x), state)
        x = x + drop(mixed)
        return x + drop(self.mlp(x)), state


class Transformer(Body):
    """Vaswani et al. (2017). Override `mixer` for another attention, or for a hybrid."""

    carries_state = False

    heads: Count = 4
    context: Annotated[int, Meta(ge=1, le=1 << 16)] = 128
    stride: Count | None = None  # of the evaluation windows; None: half the context

    def mixer(self, layer: int) -> nn.Module:
        return Attention(self.width, self.heads, self.context)

    def build(self) -> None:
        if self.width % (2 * self.heads):
            raise UserError(
                f"model.width must be a multiple of twice model.heads, {2 * self.heads}."
            )
        if self.input_size != self.width:
            raise UserError("A Transformer's model.embedding_size must be null or model.width.")
        self.blocks = nn.ModuleList(Block(self.width, self.mixer(i)) for i in range(self.layers))
        self.norm = nn.LayerNorm(self.width, bias=False)

    def forward(self, tokens: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The state holds each block's own, unless one of them keeps none."""
        x, states = self.embed(tokens).float(), []  # the residual stream stays in fp32
        for block, past in zip(self.blocks, state or [()] * self.layers, strict=True):
            x, past = block(x, past, self.drop)
            states.append(past)
        return self.norm(x), tuple(states) if all(states) else ()

    @property
    def windows(self) -> Windows:
        return Windows.strided(self.context, self.stride)

    @classmethod
    def resolve(cls, job: Job) -> Job:
        """A training row is one context long, so the shorter of the two settings decides both."""
        context, stride = (job["model"].settings[key] for key in ("context", "stride"))
        length = min(context, job["trainer"].settings["sequence_length"])
        if stride and length < context:
            stride = min(stride, length)
        job = job.changed("model", context=length, stride=stride)
        return job.changed("trainer", sequence_length=length)
