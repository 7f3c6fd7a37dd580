"""Speed against the number of actors, and who waits for whom. Then memory, once replay is full.

python -m benchmarks.actors [--seconds S] [--only scaling|memory]
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import threading
import time
from typing import Any

import numpy as np
import psutil

from benchmarks import report
from jaxrl_book.cli import process

WORKLOADS = [
    ("ppo", "BipedalWalker-v3", {}),
    ("c51", "Pong", {"warmup_steps": 0, "network": "nature"}),
]
SMALL_REPLAY = "--replay-capacity 1600 --warmup-steps 400 --actors 2 --devices 2"
PONG_RUNS = {
    "c51": f"{SMALL_REPLAY} --train-every 32 --network nature",
    "r2d2": f"{SMALL_REPLAY} --batch-size 4 --train-every 128",
    "a3c": "--actors 2 --devices 2 --rollout-length 5",
}
PONG_STEPS, MEMORY_ROWS = 8_000, 20


def scaling(seconds: float) -> list[list[Any]]:
    """The environments and the work stay the same, however many actors share them."""
    from jaxrl_book.runs.plan import make_plan

    rows = []
    for algo, env, settings in WORKLOADS:
        baseline = None
        for actors in (None, 1, 2, 4):
            plan = make_plan(algo, env, layers=[settings | {"actors": actors}])
            with contextlib.closing(
                plan.layout.runner([plan.agent], [0], threading.Event())
            ) as run:
                while (start := run.advance(2, np.inf)[0]).updates == 0:
                    continue
                began = time.monotonic()
                (end,) = run.advance(10**9, began + seconds)
                speed = (end.steps - start.steps) / (time.monotonic() - began)
            baseline = baseline or speed
            means = {name: total / count for name, (total, count) in end.metrics.items()}
            waits = [f"{means[n]:.0%}" if actors else "" for n in ("actor_wait", "learner_wait")]
            ratio = f"{speed / baseline:.2f}x"
            rows.append([f"`{algo}` on {env}", actors or "none", f"{speed:,.0f}", ratio, *waits])
    return rows


def memory(algo: str, flags: str) -> list[Any]:
    from jaxrl_book.runs.storage.folder import RunFolder

    with tempfile.TemporaryDirectory() as folder:
        words = f"--algo {algo} --env Pong --steps {PONG_STEPS} --eval-episodes 0 {flags}".split()
        words += ["--log-every", str(PONG_STEPS // MEMORY_ROWS), "--out", folder]
        command, resident = [sys.executable, "-m", "jaxrl_book.train", *words], {}
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
            while child.poll() is None:
                logged = len(RunFolder(folder).metrics.read().get("env_steps", []))
                resident.setdefault(logged, psutil.Process(child.pid).memory_info().rss / 1e6)
                time.sleep(0.05)
        if child.returncode:
            raise RuntimeError(f"{' '.join(command)} ended with status {child.returncode}")
        losses = RunFolder(folder).metrics.read()["loss"][2:]
    at = np.array([0.3, 0.6, 0.9]) * MEMORY_ROWS
    sizes = np.interp(at, list(resident), list(resident.values()))
    finite = f"{np.isfinite(losses).sum()} of {len(losses)}"
    return [f"`{algo} {flags}`", finite, *(f"{size:,.0f}" for size in sizes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8.0, help="Time for each setting.")
    parser.add_argument("--only", choices=["scaling", "memory"])
    args = parser.parse_args()
    process.prepare()
    results = {}
    if args.only != "memory":
        results["scaling"] = scaling(args.seconds)
        header = ["Work", "Actors", "Steps/s", "Over no actors", "Actors wait", "Learner waits"]
        report.publish("scaling", header, results["scaling"])
    if args.only != "scaling":
        results["memory"] = [memory(algo, flags) for algo, flags in PONG_RUNS.items()]
        header = ["On Pong", "Finite losses", "MB at 30% of the run", "60%", "90%"]
        report.publish("pong_memory", header, results["memory"])
    report.update("actors", results)


if __name__ == "__main__":
    main()
