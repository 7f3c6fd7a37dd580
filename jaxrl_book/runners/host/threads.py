"""Worker threads whose failures and stop requests reach whoever is waiting for them."""

import queue
import threading
import time
from collections.abc import Callable
from typing import Any

from jaxrl_book.errors import TrainingError
from jaxrl_book.runners.host.collector import Stopped
from jaxrl_book.runners.host.runner import HostRunner

_POLL_SECONDS = 0.1
_JOIN_SECONDS = 3.0


class Workers:
    """Threads that run `work(index)` over and over, and a record of everyone's waiting."""

    def __init__(
        self,
        count: int,
        work: Callable[[int], None],
        stop: threading.Event,
        closing: threading.Event,
    ) -> None:
        self._work, self._stop, self._closing = work, stop, closing
        self._failure: tuple[int, BaseException] | None = None
        self._waited = [0.0] * (count + 1)  # the last entry is the learner's
        self._reported, self._since = list(self._waited), time.monotonic()
        self._threads = [
            threading.Thread(target=self._loop, args=(index,), name=f"actor-{index}", daemon=True)
            for index in range(count)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def take(self, source: "queue.SimpleQueue[Any]", worker: int = -1) -> Any:
        """Wait for an item, on behalf of a worker or else of the learner."""
        began = time.monotonic()
        try:
            while True:
                if self._failure is not None and worker == -1:
                    index, error = self._failure
                    cause = f"{type(error).__name__}: {error}"
                    raise TrainingError(f"actor {index} failed with {cause}") from error
                if self._stop.is_set() or self._closing.is_set():
                    raise Stopped
                try:
                    return source.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    continue
        finally:
            self._waited[worker] += time.monotonic() - began

    def waiting_shares(self) -> dict[str, tuple[float, float]]:
        """Seconds waited, and seconds passed, since the last call."""
        now, waited = time.monotonic(), list(self._waited)
        new = [total - old for total, old in zip(waited, self._reported, strict=True)]
        elapsed, self._since, self._reported = now - self._since, now, waited
        actors = sum(new[:-1]) / len(self._threads)
        return {"actor_wait": (actors, elapsed), "learner_wait": (new[-1], elapsed)}

    def join(self) -> bool:
        """Whether every thread ended. One that is stuck inside an environment is abandoned."""
        self._closing.set()
        deadline = time.monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in self._threads)

    def _loop(self, index: int) -> None:
        try:
            while True:
                self._work(index)
        except Stopped:
            pass
        except BaseException as error:
            self._failure = self._failure or (index, error)


class ThreadedRunner(HostRunner):
    """A host runner whose collectors are driven by workers."""

    _workers: Workers

    def close(self) -> None:
        if not self._collectors or self._workers.join():
            super().close()

    def _own_metrics(self) -> dict[str, tuple[float, float]]:
        return self._workers.waiting_shares()
