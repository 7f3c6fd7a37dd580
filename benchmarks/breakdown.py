"""Where a round of the host runner spends its time, on two works of the suite.

python -m benchmarks.breakdown
"""

import argparse
import collections
import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

from benchmarks import report
from benchmarks.contenders.ours import SETTINGS
from jaxrl_book.cli import process

SECONDS = 10
PARTS = ["Environments", "`act` calls", "Learn call"]
# The light work comes last, because it restarts XLA with one thread.
WORKS = {
    "C51 on Pong": ("c51", "Pong", "reference", {}),
    "DQN on gymnasium": (
        "dqn",
        "CartPole-v1",
        "default",
        {"num_envs": 1, "backend": "gymnasium"} | SETTINGS["dqn"],
    ),
}


def measure(algo: str, env: str, preset: str, settings: dict[str, Any]) -> list[float]:
    """Milliseconds per round: each of the parts, and then the rest."""
    from jaxrl_book.runs.plan import make_plan

    plan = make_plan(algo, env, preset, [settings])
    process.choose_threads(plan)
    spent: dict[str, float] = collections.defaultdict(float)
    calls: dict[str, int] = collections.Counter()

    def timed(part: str, function: Callable[..., Any], wait: Callable[[Any], Any]) -> Any:
        def call(*args: Any) -> Any:
            began = time.perf_counter()
            wait(result := function(*args))
            spent[part] += time.perf_counter() - began
            calls[part] += 1
            return result

        return call

    runner: Any = plan.layout.runner([plan.agent], [0], threading.Event())
    with contextlib.closing(runner):
        while runner.advance(10, float("inf"))[0].updates == 0:
            continue
        (collector,) = runner._collectors
        collector.env.step = timed(PARTS[0], collector.env.step, id)
        collector._act = timed(PARTS[1], collector._act, lambda out: out[0].block_until_ready())
        learning = runner._driver
        learning._learn = timed(
            PARTS[2], learning._learn, lambda out: out[2].count.block_until_ready()
        )
        began = time.monotonic()
        runner.advance(10**9, began + SECONDS)
        rest = time.monotonic() - began - sum(spent.values())
    return [
        round(1000 * seconds / calls[PARTS[2]], 3) for seconds in (*map(spent.get, PARTS), rest)
    ]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    results = {name: measure(*work) for name, work in WORKS.items()}
    report.update("breakdown", results)
    rows = [
        [name, f"{sum(parts):.3g}", *(f"{part / sum(parts):.0%}" for part in parts)]
        for name, parts in results.items()
    ]
    report.publish("breakdown", ["Work", "Round, ms", *PARTS, "The rest"], rows)


if __name__ == "__main__":
    main()
