"""Objects that each live in a process of their own. Light to import, as those processes run it too.

`multiprocessing` would run the user's script again in each of them, or fork a process in which JAX
has started. These are plain Python processes, and cloudpickle carries what they need.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cloudpickle

from jaxrl_book.errors import InputError, TrainingError, from_the_environment

_SECONDS_TO_CLOSE = 5.0
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class _Raised(NamedTuple):
    error: BaseException
    trace: str


class Workers:
    """Each of the `makers` is called in a new process, and makes an object with a `close`."""

    def __init__(self, makers: Sequence[Callable[[], Any]]) -> None:
        requests, argv = [*map(packed, makers)], [sys.executable, "-c", _START, *map(str, sys.path)]
        self._processes: list[Any] = []
        self.close = weakref.finalize(self, _end, self._processes)
        for _ in makers:
            self._processes.append(
                subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
        self._exchange(requests)

    def call(self, method: str, arguments: Sequence[Sequence[Any]] | None = None) -> list[Any]:
        """Call a method of every object at once, each with its own `arguments`."""
        return self._exchange([(method, own) for own in arguments or [()] * len(self._processes)])

    def _exchange(self, requests: Sequence[Any]) -> list[Any]:
        answers = []
        try:
            for process, request in zip(self._processes, requests, strict=True):
                process.stdin.write(pickle.dumps(request))
                process.stdin.flush()
            for process in self._processes:
                answers.append(pickle.load(process.stdout))
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.close()
            raise TrainingError(f"an environment's process {_fate(process.returncode)}") from None
        for answer in answers:
            if isinstance(answer, _Raised):
                self.close()
                raise answer.error from RuntimeError(f"in its process:\n\n{answer.trace}")
        return answers


def packed(make: Callable[..., Any]) -> bytes:
    try:
        return cloudpickle.dumps(make)
    except Exception as error:
        raise InputError(f"a subprocess needs a factory that can be pickled: {error}") from error


def _end(processes: Sequence[Any]) -> None:
    deadline = time.monotonic() + _SECONDS_TO_CLOSE
    for process in processes:
        process.stdout.close()
        with contextlib.suppress(OSError), process.stdin:
            process.stdin.write(pickle.dumps(None))
    for process in processes:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(0.0, deadline - time.monotonic()))
        process.kill()
        process.wait()


def _fate(status: int) -> str:
    if status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


def serve() -> None:
    """The other end: make the object, and answer calls until None comes or the parent has gone."""
    # The run saves on these signals, and needs its environments until it has.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, args=[os.getppid()], daemon=True).start()
    # The pipes are kept apart from whatever the environment reads or prints.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout, held = sys.stderr, None

    @from_the_environment
    def answer(request: Any) -> bytes:
        nonlocal held
        if held is None:
            held = pickle.loads(request)()
            return pickle.dumps(None)
        method, arguments = request
        return pickle.dumps(getattr(held, method)(*arguments))

    with contextlib.suppress(EOFError, BrokenPipeError), answers:
        while request := pickle.load(requests):
            try:
                reply = answer(request)
            except BaseException as error:
                reply = cloudpickle.dumps(_Raised(_sendable(error), traceback.format_exc()))
            answers.write(reply)
            answers.flush()
    if held is not None:
        held.close()


def _sendable(error: BaseException) -> BaseException:
    try:
        return pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")


def _follow_parent(parent: int) -> None:
    """End this process if its parent was killed, even while the environment hangs."""
    while os.getppid() == parent:
        time.sleep(0.5)
    time.sleep(0.5)  # an idle worker notices too, and closes its environments
    os._exit(1)
