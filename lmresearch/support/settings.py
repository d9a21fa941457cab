"""Ranges for settings. A config value is checked against the annotation that receives it."""

from typing import Annotated, Literal

from msgspec import Meta, ValidationError, convert

from lmresearch.support.errors import UserError

Auto = Literal["auto"]
Device = Annotated[str, Meta(pattern=r"^(auto|cpu|cuda(:[1-9]?[0-9])?)$")]
Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]
NonNegative = Annotated[float, Meta(ge=0, le=1e30)]
Share = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(ge=0, lt=1)]


def checked_device(name: object) -> str:
    try:
        return convert(str(name), Device)
    except ValidationError:
        raise UserError(f"{name} is not a device. Name auto, cpu, cuda or cuda:N.") from None
