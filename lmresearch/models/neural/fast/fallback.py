"""Going on with a plain implementation when a fast one fails."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from lmresearch.support.console import note
from lmresearch.support.errors import is_out_of_memory


def with_fallback[Function: Callable[..., Any]](
    plain: Callable[..., Any],
) -> Callable[[Function], Function]:
    """Use `plain` for each dtype on which the decorated function has failed and `plain` has not."""

    def decorate(fast: Function) -> Any:
        failed: set[torch.dtype | None] = set()

        @wraps(fast)
        def call(*arguments: Any) -> Any:
            if (dtype := getattr(arguments[0], "dtype", None)) in failed:
                return plain(*arguments)
            try:
                return fast(*arguments)
            except (AttributeError, TypeError, RuntimeError) as error:
                if is_out_of_memory(error):
                    raise
                result = plain(*arguments)  # if this fails too, the arguments are at fault
                failed.add(dtype)
                note(f"Note: {fast.__name__} falls back to a slower, plain implementation here.")
                return result

        return call

    return decorate
