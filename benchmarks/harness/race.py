"""Time contenders side by side, each in a process of its own.

They take short turns, so that a machine whose speed drifts slows all alike. All get the same
allocator settings, and none gets a compilation cache.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from benchmarks.harness import peers, publishing
from jaxrl_book.cli.heap import allocator_settings

ENVIRONMENT = {
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # contenders share a GPU
    **{name: str(value) for name, (_, value) in allocator_settings().items()},
}
# What our command chooses for a light run, and PyTorch's equivalent.
ONE_THREAD = {"PJRT_NPROC": "1", "JAX_CPU_ENABLE_ASYNC_DISPATCH": "false", "OMP_NUM_THREADS": "1"}
_SETTLE_SECONDS = 0.2  # lets the last contender's threads stop spinning


class Contender(NamedTuple):
    """`call` is a module of `contenders/`, its function, and the arguments."""

    name: str
    call: str
    peer: str | None = None
    one_thread: bool = False

    def on_one_thread(self) -> "Contender":
        return self._replace(name=f"{self.name}, one thread", one_thread=True)


class Failed(Exception):
    """A contender could not be installed, or did not finish its turn."""


class Worker:
    def __init__(self, contender: Contender, stack: contextlib.ExitStack) -> None:
        try:
            python = peers.python_of(contender.peer) if contender.peer else sys.executable
        except subprocess.CalledProcessError as error:
            raise Failed("it could not be installed") from error
        self._log = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        began = time.perf_counter()
        self._process: Any = stack.enter_context(
            subprocess.Popen(
                [python, "-m", "benchmarks.contenders", *contender.call.split()],
                cwd=publishing.ROOT,
                env=os.environ | ENVIRONMENT | (ONE_THREAD if contender.one_thread else {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                text=True,
            )
        )
        self.turns: list[dict[str, float]] = []
        self.take_turn()
        self._cold_seconds = time.perf_counter() - began
        self.turns.clear()

    def take_turn(self) -> None:
        print(file=self._process.stdin, flush=True)
        self.turns.append(self._answer())

    def finish(self) -> dict[str, Any]:
        self._process.stdin.close()
        columns = {key: [round(turn[key], 4) for turn in self.turns] for key in self.turns[0]}
        cold = {"cold_seconds": round(self._cold_seconds, 2), "versions": self._answer()}
        return columns | {"peak_mb": round(max(columns["peak_mb"]))} | cold

    def _answer(self) -> Any:
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._log.seek(0)
        raise Failed((self._log.read().strip() or "it stopped").splitlines()[-1])


def race(
    contenders: Sequence[Contender], turns: int, launch_together: bool = False
) -> dict[str, dict[str, Any]]:
    """`cold_seconds` runs from the launch to the end of a first turn, which is not counted.

    Launching together saves time, and makes that figure meaningless.
    """
    results: dict[str, dict[str, Any]] = {}
    at_once = len(contenders) if launch_together else 1
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(at_once) as pool:
        workers = {}
        for contender, launch in [(c, pool.submit(Worker, c, stack)) for c in contenders]:
            try:
                workers[contender.name] = launch.result()
            except Failed as failure:
                print(f"Leaving out {contender.name}: {failure}", file=sys.stderr)
                results[contender.name] = {"left_out": str(failure)}
        for _ in range(turns):
            for worker in workers.values():
                time.sleep(_SETTLE_SECONDS)
                worker.take_turn()
        return results | {name: worker.finish() for name, worker in workers.items()}


def pooled(races: Sequence[dict[str, dict[str, Any]]]) -> dict[str, dict[str, Any]]:
    """The turns of several races of the same contenders, as one race."""

    def pool(parts: list[dict[str, Any]]) -> dict[str, Any]:
        for part in parts:
            if "left_out" in part:
                return part
        columns = [key for key, value in parts[0].items() if isinstance(value, list)]
        return parts[0] | {
            **{key: [turn for part in parts for turn in part[key]] for key in columns},
            "cold_seconds": statistics.median(part["cold_seconds"] for part in parts),
            "peak_mb": max(part["peak_mb"] for part in parts),
        }

    return {name: pool([results[name] for results in races]) for name in races[0]}


def updates_per_1k_steps(result: dict[str, Any]) -> float:
    return 1000 * sum(result["updates"]) / sum(result["steps"])


def speeds(result: dict[str, Any]) -> list[float]:
    return [n / seconds for n, seconds in zip(result["steps"], result["seconds"], strict=True)]
