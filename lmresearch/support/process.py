"""Settings of a whole process, which only lmresearch's own processes change."""

import atexit
import gc
import io
import signal
import sys
import threading
from typing import Any


def set_up_process() -> None:
    # Collecting while libraries load, and again at exit, would be a fifth of a small job.
    gc.set_threshold(200_000)
    atexit.register(_skip_the_last_collection)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _interrupt_again


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # which reports each object that was not collected as a leak
        gc.freeze()


def _interrupt_again(lost: Any) -> None:
    """Python drops an interrupt that lands in a finaliser or in a callback from C."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, signal.raise_signal, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(lost)
