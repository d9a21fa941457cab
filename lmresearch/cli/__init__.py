"""The command line. Each command imports what it needs, so that none pays for another."""

import os
import signal
import sys

from lmresearch.support.console import note, show_error
from lmresearch.support.errors import UserError, is_out_of_memory
from lmresearch.support.process import set_up_process
lazy from lmresearch.cli.commands import app
lazy from lmresearch.cli.training import train


def main() -> None:
    set_up_process()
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
        show_error(str(error))
        sys.exit(1)
    except MemoryError:
        show_error("out of memory. Use a smaller model, batch or data.train_fraction.")
        sys.exit(1)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        show_error("out of memory. If that is a GPU's, --device cpu uses the CPU.")
        sys.exit(1)
    except KeyboardInterrupt:
        note("Interrupted. The same command goes on from here.")
        sys.exit(130)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
