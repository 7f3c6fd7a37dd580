"""`SyncEnvs`, shared out among the processes of gymnasium's `AsyncVectorEnv`.

That holds one environment in each process and steps them all. Ours are several in each, and only
some step, so each process gets a `_Host`, and the vector's `call` carries the work.
"""

import contextlib
import multiprocessing
import multiprocessing.connection
import multiprocessing.util
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cloudpickle
import gymnasium
import numpy as np

from jaxrl_book.envs.gymnasium.sync_envs import Row, SyncEnvs
from jaxrl_book.errors import InputError, TrainingError, from_the_environment

_SECONDS_TO_CLOSE = 5.0
_STARTING = threading.Lock()


class CopiesInProcesses:
    def __init__(
        self,
        make: Callable[[], Any],
        seeds: list[int],
        masks: str | None,
        info_keys: Sequence[str],
        processes: int,
    ) -> None:
        processes, packed_make = min(processes, len(seeds)), packed(make)
        with _without_main():
            self._vector = gymnasium.vector.AsyncVectorEnv(
                [_Host] * processes, shared_memory=False, context="spawn", daemon=False
            )
        self._end = multiprocessing.util.Finalize(self, _end, [self._vector], exitpriority=0)
        # Stream i is copy i // processes of process i % processes.
        self._call(
            "open",
            {p.pid: i for i, p in enumerate(self._vector.processes)},
            packed_make,
            seeds,
            masks,
            info_keys,
        )

    def reset(self) -> list[Row]:
        return self._in_order(self._call("begin"))

    def step(self, actions: Iterable[Any], streams: Iterable[int]) -> list[Row]:
        return self._in_order(self._call("advance", actions, streams))

    def close(self) -> None:
        self._end()

    def _in_order(self, answers: Sequence[dict[int, Row]]) -> list[Row]:
        rows = {stream: row for answer in answers for stream, row in answer.items()}
        return [rows[stream] for stream in sorted(rows)]

    def _call(self, *call: Any) -> Sequence[Any]:
        try:
            answers = self._vector.call("answer", *call)
        except (EOFError, ConnectionError):
            cause = _cause_of_death(self._vector.processes)
            self._end()
            raise TrainingError(f"an environment's process {cause}") from None
        for answer in answers:
            if isinstance(answer, _Raised):
                self._end()
                raise answer.error from RuntimeError(f"in its process:\n\n{answer.trace}")
        return answers


def packed(make: Callable[..., Any]) -> bytes:
    try:
        return cloudpickle.dumps(make)
    except Exception as error:
        raise InputError(f"env_processes needs a factory that can be pickled: {error}") from error


class _Raised(NamedTuple):
    error: BaseException
    trace: str


class _Host(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)
    _copies: SyncEnvs | None = None

    def answer(self, method: str, *arguments: Any) -> Any:
        """gymnasium would rebuild an error from its text, and cannot always."""
        try:
            return from_the_environment(getattr(self, method))(*arguments)
        except BaseException as error:
            try:
                sent = pickle.loads(pickle.dumps(error))
            except Exception:
                sent = RuntimeError(f"{type(error).__name__}: {error}")
            return _Raised(sent, traceback.format_exc())

    def open(self, places: dict[int, int], make: bytes, seeds: list[int], *reading: Any) -> None:
        # The run saves on these, and needs its environments until it has.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        threading.Thread(target=_follow_parent, daemon=True).start()
        self._streams = range(places[os.getpid()], len(seeds), len(places))
        self._copies = SyncEnvs(pickle.loads(make), [seeds[i] for i in self._streams], *reading)

    def begin(self) -> dict[int, Row]:
        assert self._copies is not None
        return dict(zip(self._streams, self._copies.reset(), strict=True))

    def advance(self, actions: np.ndarray, streams: Iterable[int]) -> dict[int, Row]:
        assert self._copies is not None
        own = {int(s): a for s, a in zip(streams, actions, strict=True) if int(s) in self._streams}
        rows = self._copies.step(own.values(), map(self._streams.index, own))
        return dict(zip(own, rows, strict=True))

    def close(self) -> None:
        if self._copies is not None:
            self._copies.close()


def _follow_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    time.sleep(0.5)  # an idle worker notices too, and closes its environments
    os._exit(1)


@contextlib.contextmanager
def _without_main() -> Iterator[None]:
    """Or each process would run the user's script again. cloudpickle carries what they need."""
    with _STARTING:
        main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main


def _end(vector: Any) -> None:
    """gymnasium's own `close` waits for ever on a worker that hangs."""
    vector.closed, deadline = True, time.monotonic() + _SECONDS_TO_CLOSE
    for pipe in filter(None, vector.parent_pipes):
        with contextlib.suppress(OSError):
            pipe.send(("close", None))
    for process in vector.processes:
        process.join(max(0.0, deadline - time.monotonic()))
        process.kill()
        process.join()
    for pipe in filter(None, vector.parent_pipes):
        pipe.close()


def _cause_of_death(processes: Sequence[Any]) -> str:
    ended = multiprocessing.connection.wait([p.sentinel for p in processes], _SECONDS_TO_CLOSE)
    for process in (p for p in processes if p.sentinel in ended):
        process.join()
        if process.exitcode < 0:
            return f"was killed by {signal.Signals(-process.exitcode).name}"
        return f"exited with status {process.exitcode}"
    return "stopped answering"
