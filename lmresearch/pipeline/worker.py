"""A process that does jobs for another, so that a job that is killed takes nothing else with it.

One worker serves job after job, since starting Python and torch takes longer than a small job.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lmresearch.support.process import set_up_process


class WorkerDied(Exception):
    """The message says how."""


class Worker:
    def __init__(self) -> None:
        self._process: Any = None
        self._began_in: object = None

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(*arguments)` in the worker. It must raise nothing, and pickle by name."""
        # Hydra can give each job its own folder and variables, and CUDA reads those only once.
        surroundings = os.getcwd(), dict(os.environ)
        if not self._process or self._process.poll() is not None or surroundings != self._began_in:
            self.stop()
            self._began_in = surroundings
            command = [sys.executable, "-P", "-m", __name__]
            settings = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=settings)
        try:
            pickle.dump((function, arguments), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except EOFError, BrokenPipeError, pickle.UnpicklingError:
            raise WorkerDied(_how_it_ended(self.stop())) from None
        except BaseException:
            self.stop()
            raise

    def stop(self) -> int:
        """Wait until the worker has saved any job and ended; return its exit status."""
        process, self._process = self._process, None
        if not process:
            return 0
        try:
            process.communicate()  # this closes its input, which is the order to stop
        finally:
            process.kill()  # after a second Ctrl-C
        return process.returncode


def _how_it_ended(status: int) -> str:
    if status >= 0:
        return f"Its process ended with status {status}."
    guess = ", as happens when memory runs out" * (status == -9)
    return f"Its process was killed by signal {-status} ({signal.strsignal(-status)}){guess}."


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that what a job prints cannot pass for a reply
    set_up_process()
    # A terminal's Ctrl-C reaches the other process too, which then tells this one to stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _interrupt)
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[calls], daemon=True).start()
    try:
        with suppress(KeyboardInterrupt, BrokenPipeError):
            while True:
                function, arguments = calls.get()
                pickle.dump(function(*arguments), replies)
                replies.flush()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _listen(calls: queue.SimpleQueue[Any]) -> None:
    """The input also ends if the other process is killed, so no worker is left behind."""
    try:
        with open(0, "rb", closefd=False) as orders, suppress(EOFError):
            while True:
                calls.put(pickle.load(orders))
    finally:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)  # ends any wait


def _interrupt(*_: object) -> None:
    """A signal to both processes arrives here twice. The second must not stop the clearing up."""
    if not isinstance(sys.exception(), KeyboardInterrupt):
        raise KeyboardInterrupt


if __name__ == "__main__":
    _serve()
