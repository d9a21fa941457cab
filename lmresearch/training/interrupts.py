"""Holding back Ctrl-C, SIGTERM and a scheduler's warning until the step is done and saved."""

import signal
import threading
from typing import Any, Self

NAMES = "SIGINT", "SIGTERM", "SIGUSR2"  # submitit requeues a job on the last


class HeldSignals:
    def __init__(self) -> None:
        self.pending: list[int] = []
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in NAMES if hasattr(signal, name)):
                if signal.getsignal(number) is not None:
                    self._handlers[number] = signal.signal(number, self._hold)
        return self

    def __exit__(self, *_: object) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
        pending, self.pending = self.pending, []
        for number in pending:
            signal.raise_signal(number)

    def _hold(self, number: int, _: object) -> None:
        impatient = number == signal.SIGINT and number in self.pending
        self.pending.append(number)
        if impatient:
            self.deliver()

    def deliver(self) -> None:
        """Let the held signals do what they would have done. That may be nothing."""
        self.__exit__()
        self.__enter__()
