"""Turn SIGINT and SIGTERM into a request that the run honours at a point where it can save."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

_ANSWERS = (
    "\nStopping: the run saves when its current step ends. If an environment hangs, send the "
    "signal twice more to stop without saving.\n",
    "\nStill waiting for the current step. One more signal stops the run without saving.\n",
)


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.exit_status = 128 + number


class StopRequest:
    def __init__(self) -> None:
        self.event = threading.Event()
        self.number = 0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """A third signal stops at once, without saving. Launchers often send one twice."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        received = []

        def handle(number: int, _frame: Any) -> None:
            received.append(number)
            if len(received) > 2:
                raise Interrupted(number)
            with contextlib.suppress(OSError):  # `print` may be what was interrupted
                os.write(2, _ANSWERS[len(received) - 1].encode())
            self.number = self.number or number
            self.event.set()

        before = {n: signal.signal(n, handle) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
