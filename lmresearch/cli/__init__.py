"""The command line. Each command imports what it needs, so that none pays for another."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from typing import Any

from lmresearch.support.console import note
from lmresearch.support.errors import UserError
lazy from lmresearch.cli.commands import app
lazy from lmresearch.cli.training import train


def main() -> None:
    # Collecting while libraries load, and again at exit, would be a fifth of a small job.
    gc.set_threshold(200_000)
    atexit.register(_skip_the_last_collection)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _interrupt_again
    try:
        if sys.argv[1:2] == ["train"]:
            train(sys.argv[2:])
        else:
            app()
        sys.stdout.flush()
    except BrokenPipeError:  # the reader of our output has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        note("Error: out of memory. Use a smaller model, batch or data.train_fraction.")
        sys.exit(1)
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # torch's, which may not be imported
            raise
        note(
            "Error: the GPU is out of memory. To use the CPU, set CUDA_VISIBLE_DEVICES to nothing."
        )
        sys.exit(1)
    except KeyboardInterrupt:
        note("Interrupted. The same command goes on from here.")
        sys.exit(130)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # which reports each object that was not collected as a leak
        gc.freeze()


def _interrupt_again(lost: Any) -> None:
    """Python drops an interrupt that lands in a finaliser or in a callback from C."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, signal.raise_signal, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(lost)
