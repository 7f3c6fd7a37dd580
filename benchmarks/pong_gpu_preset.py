"""Does `--preset gpu` learn Pong? Its maths is the same on a CPU, so this runs its start there.

    python -m benchmarks.pong_gpu_preset

The schedules keep the preset's own length, so these are the first steps of the long run.
"""

import subprocess
import sys
import tempfile

import numpy as np

from benchmarks import report

SEED, STEPS, EVAL_EVERY = 0, 400_000, 100_000


def train() -> dict[str, list[float]]:
    import jaxrl_book as jrl

    horizon = jrl.make_agent("c51", "Pong", preset="gpu").horizon
    flags = f"--algo c51 --preset gpu --env Pong --seed {SEED} --no-save-replay"
    flags += f" --steps {STEPS} --horizon {horizon} --eval-every {EVAL_EVERY}"
    with tempfile.TemporaryDirectory() as path:
        command = [sys.executable, "-m", "jaxrl_book.train", *flags.split(), "--out", path]
        subprocess.run(command, check=True)
        log = jrl.load(path).evaluations
    return {
        f"{steps:.0f}": log["return"][log["env_steps"] == steps].tolist()
        for steps in np.unique(log["env_steps"])
    }


def publish(games: dict[str, list[float]]) -> None:
    means = [f"{np.mean(scores):+.1f}" for scores in games.values()]
    header = ["Steps", *(f"{int(steps):,}" for steps in games)]
    report.publish("gpu_preset", header, [[f"Evaluation, seed {SEED}", *means]])


if __name__ == "__main__":
    report.update("pong_gpu_preset", {"evaluations": (found := train())})
    publish(found)
