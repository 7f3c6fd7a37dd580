"""What `--env-processes` gains on a slow Python environment. Run it on an idle machine.

python -m benchmarks.env_processes
"""

import contextlib
import functools
import statistics
import threading
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from benchmarks import report
from jaxrl_book.cli import process

NUM_ENVS, TURNS = 8, 5


def compute() -> None:
    end = time.thread_time() + 0.003  # the processor's time, so that sharing a core is no gain
    while time.thread_time() < end:
        sum(range(500))


WORK = {
    "Computes for 3 ms": (compute, 2, 1.6),
    "Sleeps for 5 ms": (functools.partial(time.sleep, 0.005), 8, 5),
}


class Slow(gym.Wrapper):
    def __init__(self, delay: Callable[[], None]) -> None:
        super().__init__(gym.make("CartPole-v1"))
        self.delay = delay

    def step(self, action: Any) -> Any:
        self.delay()
        return super().step(action)


def speeds(delay: Callable[[], None], processes: int) -> dict[str, list[float]]:
    """Steps per second in each turn, which is one rollout and its update."""
    from jaxrl_book.runs.plan import make_plan

    with contextlib.ExitStack() as stack:
        runners = {}
        for name, count in (("here", 0), ("apart", processes)):
            settings = {"num_envs": NUM_ENVS, "env_processes": count}
            plan = make_plan("ppo", functools.partial(Slow, delay), layers=[settings])
            runner = plan.layout.runner([plan.agent], [0], threading.Event())
            runners[name] = stack.enter_context(contextlib.closing(runner))
        steps = {name: run.advance(1, float("inf"))[0].steps for name, run in runners.items()}
        found: dict[str, list[float]] = {name: [] for name in runners}
        for name in [*runners] * TURNS:
            began, before = time.perf_counter(), steps[name]
            steps[name] = runners[name].advance(1, float("inf"))[0].steps
            found[name].append(round((steps[name] - before) / (time.perf_counter() - began), 1))
    return found


def main() -> None:
    process.prepare()
    rows = []
    for name, (delay, processes, target) in WORK.items():
        report.update("env_processes", {name: (found := speeds(delay, processes))})
        ratios = [a / b for a, b in zip(found["apart"], found["here"], strict=True)]
        gain = f"**{statistics.median(ratios):.2f}x** ({min(ratios):.2f} to {max(ratios):.2f})"
        medians = (f"{statistics.median(turns):,.0f}" for turns in found.values())
        rows.append([name, processes, *medians, gain, f"{target}x"])
    header = ["A step", "Processes", "Steps/s without", "With", "Gain", "Target"]
    report.publish("env_processes", header, rows)


if __name__ == "__main__":
    main()
