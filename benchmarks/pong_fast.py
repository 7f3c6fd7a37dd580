"""`--preset fast`: the time to +18 on Pong beside PyTorch's time for 400k steps; and other games.

    python -m benchmarks.pong_fast [--only TEXT ...]

A run has reached +18 when its last 16 training games average that. Its time includes compiling.
PyTorch is timed just before and just after each Pong run, because machines drift.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import pong, report
from benchmarks.race import Contender, race, speeds

PEER_STEPS, PEER_TURNS = 400_000, 8
PEER = Contender("PyTorch", "torch_loop pong float32")
RUNS = ["Pong 0", "Pong 1", "Pong 2", "Breakout 0", "Qbert 0"]
OTHER_GAMES_STEPS = 120_000


def train(game: str, seed: str) -> dict[str, Any]:
    from jaxrl_book.cores import cores
    from jaxrl_book.runs.storage.folder import RunFolder

    with tempfile.TemporaryDirectory() as path:
        flags = f"--algo c51 --preset fast --env {game} --seed {seed} --no-save-replay".split()
        flags += [] if game == "Pong" else ["--steps", str(OTHER_GAMES_STEPS)]
        subprocess.run(
            [sys.executable, "-m", "jaxrl_book.train", *flags, "--out", path], check=True
        )
        folder = RunFolder(Path(path))
        episodes, metrics = folder.episodes.read(), folder.metrics.read()
        summary = folder.read_summary()
    means = pong.running_means(episodes)
    result = {
        "cores": cores(),
        "steps": summary["env_steps"],
        "first_games": round(means[0], 1),
        "last_games": round(means[-1], 1),
        "evaluation": summary["evaluation"]["returns"],
    }
    if game == "Pong" and (at := pong.steps_to_goal(episodes)):
        seconds = np.interp(at, metrics["env_steps"], metrics["wall_seconds"])
        result |= {"steps_to_goal": at, "seconds_to_goal": round(seconds)}
    return result


def measure(game: str, seed: str) -> dict[str, Any]:
    if game != "Pong":
        return train(game, seed)
    before = speeds(race([PEER], PEER_TURNS)[PEER.name])
    result = train(game, seed)
    after = speeds(race([PEER], PEER_TURNS)[PEER.name])
    return result | {"peer_seconds": round(PEER_STEPS / statistics.median(before + after))}


def publish(results: dict[str, Any]) -> None:
    scores, times, ratios = [], [], []
    for name in (name for name in RUNS if name in results):
        run, (game, seed) = results[name], name.split()
        means = run["first_games"], run["last_games"], f"**{np.mean(run['evaluation']):.1f}**"
        scores.append([game, seed, f"{run['steps']:,}", *means])
        if game == "Pong":
            ours, theirs = run.get("seconds_to_goal", np.inf), run["peer_seconds"]
            ratios.append(ours / theirs)
            steps = f"{run['steps_to_goal']:,}" if "steps_to_goal" in run else "never"
            times.append([seed, steps, ours, theirs, f"{ratios[-1]:.2f}", ""])
    report.publish(
        "fast", ["Game", "Seed", "Steps", "First 16 games", "Last 16", "Evaluation"], scores
    )
    if len(ratios) == sum("Pong" in name for name in RUNS):
        median = statistics.median(ratios)
        target = "at most 1" + " (missed)" * (median > 1)
        times.append(["Median", "", "", "", f"**{median:.2f}**", target])
    if times:
        header = ["Seed", "Steps to +18", "Seconds", "PyTorch's seconds for 400k steps", "Ratio"]
        report.publish("fast_ratio", [*header, "Target"], times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help=f"Some of {RUNS}.")
    wanted = parser.parse_args().only
    for name in (name for name in RUNS if any(text in name for text in wanted)):
        report.update("pong_fast", {name: measure(*name.split())})
    publish(report.load("pong_fast"))


if __name__ == "__main__":
    main()
