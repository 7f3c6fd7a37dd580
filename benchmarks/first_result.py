"""How long does a newcomer wait, from launch to a score? Run it on an idle machine.

    python -m benchmarks.first_result

It times whole processes of PPO on CartPole-v1, and takes about five minutes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.harness import peers, publishing

SEEDS = (0, 1, 2)
TRAIN = [sys.executable, "-m", "jaxrl_book.train", "--algo", "ppo", "--env", "CartPole-v1"]
PEER = "Stable-Baselines3, until it reaches 475"


def timed(command: list[Any], **variables: str) -> tuple[float, str]:
    """The seconds until the process has ended, and what it printed."""
    began = time.perf_counter()
    printed = subprocess.check_output(
        command, cwd=publishing.ROOT, env=os.environ | variables, text=True
    )
    return round(time.perf_counter() - began, 1), printed


def ours(seed: int, out: Path, cache: Path) -> dict[str, float]:
    command = [*TRAIN, "--seed", str(seed), "--out", out]
    seconds, _ = timed(command, JAX_COMPILATION_CACHE_DIR=str(cache))
    summary = json.loads((out / "summary.json").read_text())
    score = summary["evaluation"]["mean_return"]
    return {"seconds": seconds, "steps": summary["env_steps"], "score": score}


def theirs(seed: int) -> dict[str, float]:
    script = [peers.python_of("sb3"), "-m", "benchmarks.contenders.baselines_script", str(seed)]
    seconds, printed = timed(script, OMP_NUM_THREADS="1")  # as our command chooses
    steps, score = printed.split()[-2:]
    return {"seconds": seconds, "steps": int(steps), "score": float(score)}


def one_seed(seed: int) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return {
            "`train`, the first time": ours(seed, folder / "first", folder / "cache"),
            "`train`, with its cache": ours(seed, folder / "second", folder / "cache"),
            PEER: theirs(seed),
        }


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    seeds = [one_seed(seed) for seed in SEEDS]
    results = {name: [runs[name] for runs in seeds] for name in seeds[0]}
    publishing.update("first_result", results)
    forms, rows = {"seconds": ".1f", "steps": ",", "score": ".0f"}, []
    for name, runs in results.items():
        cells = ["; ".join(format(run[key], form) for run in runs) for key, form in forms.items()]
        pairs = zip(results[PEER], runs, strict=True)
        ratio = statistics.median(peer["seconds"] / run["seconds"] for peer, run in pairs)
        rows.append([name, *cells, "" if name == PEER else f"**{ratio:.1f}x**"])
    publishing.publish("first_result", ["Process", "Seconds", "Steps", "Score", "Sooner by"], rows)


if __name__ == "__main__":
    main()
