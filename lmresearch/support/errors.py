"""The errors that are shown as one message, without a traceback."""

import re

# As CUDA, cuBLAS, cuDNN, Linux and Windows say it, in several kinds of exception.
OUT_OF_MEMORY = re.compile(
    "out of memory|ALLOC(ATION)?_FAILED|allocate memory|not enough memory", re.I
)


class UserError(Exception):
    """A mistake in a command, a setting or a file. The message says how to fix it."""


class Diverged(UserError):
    """Training reached a loss that is not a usable number."""


def cause(error: BaseException) -> str:
    """The error as one message."""
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def is_out_of_memory(error: BaseException) -> bool:
    return type(error).__name__ == "OutOfMemoryError" or bool(OUT_OF_MEMORY.search(str(error)))
