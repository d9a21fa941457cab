"""The errors that are shown as one message, without a traceback."""


class UserError(Exception):
    """A mistake in a command, a setting or a file. The message says how to fix it."""


class Diverged(UserError):
    """Training reached a loss that is not a usable number."""


def cause(error: BaseException) -> str:
    """The error as one message."""
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
