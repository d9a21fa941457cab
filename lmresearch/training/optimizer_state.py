"""Any optimizer's `state_dict` as JSON and tensors, so that a checkpoint needs no pickle."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from lmresearch.support.errors import UserError


def pack(value: Any, tensors: dict[str, Tensor]) -> Any:
    """`value` as JSON. Its tensors are added to `tensors`, and named in their place."""
    match value:
        case Tensor():
            tensors[name := str(len(tensors))] = value.detach().to("cpu", copy=True)
            return {"tensor": name}
        case Mapping():
            return {"dict": [pack([key, item], tensors) for key, item in value.items()]}
        case list():
            return [pack(item, tensors) for item in value]
        case tuple():
            return {"tuple": pack([*value], tensors)}
        case np.generic():
            return value.item()
        case None | int() | float() | str():
            return value
    raise UserError(
        f"A checkpoint cannot hold the {type(value).__name__} in the optimizer's state."
    )


def unpack(packed: Any, tensors: Mapping[str, Tensor]) -> Any:
    match packed:
        case {"tensor": name}:
            return tensors[name]
        case {"dict": items}:
            return dict(unpack(items, tensors))
        case {"tuple": items}:
            return tuple(unpack(items, tensors))
        case list():
            return [unpack(item, tensors) for item in packed]
    return packed


def changes(group: dict[str, Any], initial: dict[str, Any]) -> dict[str, Any]:
    """What training has changed in a parameter group. The rest follows the job's settings."""

    def is_changed(key: str) -> bool:
        tensors: dict[str, Tensor] = {}
        return (
            key not in initial
            or pack(group[key], tensors) != pack(initial[key], {})
            or bool(tensors)
        )

    return {key: value for key, value in group.items() if is_changed(key)}
