"""How the library does on a GPU; without one, what its loop would ask of a GPU.

    python -m benchmarks.accelerator [--out FILE] [--publish]

It installs nothing and needs no network. PyTorch is left out unless it can use the GPU too.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.harness import atari_runs, publishing
from benchmarks.harness.race import ENVIRONMENT, Contender, race, speeds, updates_per_1k_steps
from jaxrl_book.cli import process

PONG_SECONDS, TURNS, TURN_STEPS = 120, 5, 4_096
JOBS = {
    "c51": ("c51", "Pong", "default"),
    "c51 --preset gpu": ("c51", "Pong", "gpu"),
    "r2d2 --preset paper": ("r2d2", "Pong", "paper"),
    "ppo": ("ppo", "Pong", "default"),
    "dqn on gymnax": ("dqn", "CartPole-v1", "default"),
}
# Smaller than the presets', which changes nothing that is uploaded.
SMALL = {
    "c51": {"replay_capacity": 4_096},
    "r2d2": {"replay_capacity": 8_192, "num_envs": 8, "lstm_size": 2, "head_sizes": ()},
    "ppo": {"epochs": 1},
}
LOOPS = {"default": (1, None), "gpu": (4, 2)}  # steps in a round, and actors
WAITS = [(2, 5), (5, 2), (3, 3), (5, 5)]  # milliseconds of the emulator and of the learner


def without_a_gpu() -> dict[str, Any]:
    from benchmarks.harness import stand_ins
    from jaxrl_book.runs.plan import make_plan

    loops, frames, ratios = {}, {}, {}
    for name, (algo, env, preset) in JOBS.items():
        loops[name] = stand_ins.loops_of_unknown_length(make_plan(algo, env, preset))
        if env == "Pong":
            uploaded = stand_ins.frames_uploaded_per_step(algo, preset, 8, **SMALL[algo])
            frames[name] = round(uploaded, 2)
    for name, shape in LOOPS.items():
        ratios[name] = {
            f"{a} and {b} ms": round(
                stand_ins.simulated_step(a / 1e3, b / 1e3, *shape) * 1e3 / max(a, b), 2
            )
            for a, b in WAITS
        }
    return {
        "loops_of_unknown_length": loops,
        "frames_uploaded_per_step": frames,
        "simulated_round_over_longer_wait": ratios,
    }


def time_to_goal(seconds: float) -> dict[str, Any]:
    from jaxrl_book.backend import hardware

    flags = ["--algo", "c51", "--preset", "gpu", "--no-save-replay", "--log-every", "10000"]
    percents: list[int] = []

    def note_utilisation() -> None:
        percents.extend(sorted(map(int, hardware.nvidia_smi("utilization.gpu")))[-1:])

    with tempfile.TemporaryDirectory() as path:
        run = atari_runs.train_to_goal(flags, 0, Path(path), seconds, note_utilisation)
    return run | {"gpu_busy": round(statistics.fmean(percents) / 100, 2) if percents else None}


def _median_speeds(results: dict[str, Any]) -> dict[str, Any]:
    return {
        name: result if "left_out" in result else round(statistics.median(speeds(result)))
        for name, result in results.items()
    }


def beside_pytorch(preset: str, has_torch: bool, steps: int) -> dict[str, Any]:
    ours = Contender("jaxrl_book", f"ours pong_on_gpu {preset} {steps}")
    theirs = Contender("pytorch", f"torch_presets pong {preset} {steps}")
    results = {"pytorch": {"left_out": "PyTorch is missing, or cannot use the GPU"}}
    results |= race([ours, theirs] if has_torch else [ours], TURNS, launch_together=True)
    speed = _median_speeds(results)
    work = {
        name: round(updates_per_1k_steps(result), 1)
        for name, result in results.items()
        if "left_out" not in result
    }
    is_equal = len(work) == 2 and math.isclose(*work.values(), rel_tol=0.05)
    ratio = round(speed[ours.name] / speed[theirs.name], 2) if is_equal else None
    return speed | {"updates_per_1k_steps": work, "ratio": ratio}


def with_a_gpu() -> dict[str, Any]:
    check = [sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]
    has_torch = subprocess.run(check, capture_output=True).returncode == 0
    on_gymnax = [
        Contender(f"{algo}, {seeds} seed(s)", f"ours gymnax {algo} {seeds}")
        for algo in ("ppo", "dqn")
        for seeds in (1, 1_024)
    ]
    return {
        "pong": time_to_goal(PONG_SECONDS),
        "steps_per_second": {name: beside_pytorch(name, has_torch, TURN_STEPS) for name in LOOPS},
        "gymnax_steps_per_second": _median_speeds(race(on_gymnax, TURNS, launch_together=True)),
    }


def publish(results: dict[str, Any]) -> None:
    loops, frames = results["loops_of_unknown_length"], results["frames_uploaded_per_step"]
    header = ["Run", "Loops of unknown length", "Frames uploaded per step"]
    publishing.publish("traffic", header, [[f"`{n}`", loops[n], frames.get(n, "")] for n in loops])
    ratios = results["simulated_round_over_longer_wait"]
    rows = [[f"`{name}`", *by_wait.values()] for name, by_wait in ratios.items()]
    publishing.publish("simulation", ["Loop of preset", *ratios["default"]], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="Write the JSON to this file too.")
    parser.add_argument("--publish", action="store_true", help="Without a GPU: update the manual.")
    args = parser.parse_args()
    if args.out and (args.out.is_dir() or not os.access(args.out.absolute().parent, os.W_OK)):
        parser.error(f"cannot write {args.out}")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = ENVIRONMENT["XLA_PYTHON_CLIENT_PREALLOCATE"]
    process.prepare()
    results: dict[str, Any] = {"machine": publishing.machine()}
    results["has_accelerator"] = results["machine"]["device"] != "cpu"
    if results["has_accelerator"]:
        if args.publish:
            parser.error("--publish is for the figures that need no GPU")
        results |= with_a_gpu()
    else:
        print("JAX sees no accelerator, so speed on one is not measured.", file=sys.stderr)
        print("The times below are a simulation, round parts that only wait.", file=sys.stderr)
        results |= without_a_gpu()
    print(text := json.dumps(results, indent=2))
    if args.out:
        args.out.write_text(text + "\n")
    if args.publish:
        publishing.save("accelerator", results)
        publish(results)


if __name__ == "__main__":
    main()
