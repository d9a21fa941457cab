"""Train any language model on any text, and rank it by a number that can be trusted."""

import sys

__version__ = "0.2.0"
__all__ = ["UserError", "load", "mix", "resume", "train"]

try:
    from lmresearch.api import UserError, load, mix, resume, train
except SyntaxError:  # an editable install outlives the Python that it was made for
    sys.exit(
        f"lmresearch needs Python 3.15, and {sys.prefix} has {sys.version.split()[0]}. "
        "Run scripts/setup, which rebuilds .venv."
    )
