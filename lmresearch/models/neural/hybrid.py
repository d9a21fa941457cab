"""The Transformer's blocks around any list of mixers: Mamba-2, Gated DeltaNet and attention."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta
from torch import Tensor, nn

from lmresearch.models.neural.body import Windows
from lmresearch.models.neural.linear_time import GatedDeltaNet, Mamba2
from lmresearch.models.neural.transformer import Transformer
from lmresearch.support.errors import UserError

LINEAR_TIME = {"mamba2": Mamba2, "deltanet": GatedDeltaNet}


class Hybrid(Transformer):
    """The layers take `mixers` in turn. Without attention, the state is carried like an RNN's."""

    mixers: Annotated[list[Literal["attention", "mamba2", "deltanet"]], Meta(min_length=1)]
    state_size: Annotated[int, Meta(ge=1, le=1024)] = 32
    expand: Annotated[int, Meta(ge=1, le=16)] = 1

    def mixer(self, layer: int) -> nn.Module:
        if (name := self.mixers[layer % len(self.mixers)]) == "attention":
            return super().mixer(layer)
        return LINEAR_TIME[name](self.width, self.heads, self.state_size, self.expand)

    def build(self) -> None:
        if len(self.mixers) > self.layers:
            raise UserError(f"model.layers must be at least {len(self.mixers)}, for model.mixers.")
        self.carries_state = "attention" not in self.mixers
        super().build()

    def forward(self, tokens: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The state is flat, as the trainer carries it: two tensors for each block."""
        hidden, states = super().forward(tokens, tuple(zip(state[::2], state[1::2], strict=True)))
        return hidden, tuple(*own for own in states)

    @property
    def windows(self) -> Windows:
        return super(Transformer, self).windows if self.carries_state else super().windows

    @classmethod
    def unused_settings(cls, settings: Mapping[str, Any]) -> dict[str, str]:
        if "attention" not in settings["mixers"]:
            return {"model.stride": "mixers that carry their state"}
        unused = super().unused_settings(settings)
        if {*settings["mixers"]} == {"attention"}:
            unused |= dict.fromkeys(["model.state_size", "model.expand"], "attention alone")
        return unused
