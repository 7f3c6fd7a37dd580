"""`--preset fast`: the time to +18 on Pong beside PyTorch's time for 400k steps; and other games.

    python -m benchmarks.pong_fast [--only TEXT ...]

A run has reached +18 when its last 16 training games average that. Its time includes compiling.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.race import Contender, race, speeds

GOAL, GAMES, PEER_STEPS, PEER = 18, 16, 400_000, "PyTorch"
RUNS = ["Pong 0", "Pong 1", "Pong 2", "Breakout 0", "Qbert 0"]
OTHER_GAMES_STEPS = 150_000


def train(game: str, seed: str) -> dict[str, Any]:
    from jaxrl_book.envs.sources import cores
    from jaxrl_book.runs.folder import RunFolder
    from jaxrl_book.runs.tables import read_table

    with tempfile.TemporaryDirectory() as path:
        flags = f"--algo c51 --preset fast --env {game} --seed {seed} --no-save-replay".split()
        flags += [] if game == "Pong" else ["--steps", str(OTHER_GAMES_STEPS)]
        subprocess.run(
            [sys.executable, "-m", "jaxrl_book.train", *flags, "--out", path], check=True
        )
        folder = RunFolder(Path(path))
        episodes, metrics = read_table(folder.episodes), read_table(folder.metrics)
        summary = folder.read_summary()
    means = np.convolve(episodes["return"], np.ones(GAMES), "valid") / GAMES
    steps = episodes["env_steps"][GAMES - 1 :]
    result = {
        "cores": cores(),
        "steps": summary["env_steps"],
        "first_games": round(means[0], 1),
        "last_games": round(means[-1], 1),
        "evaluation": summary["evaluation"]["returns"],
    }
    if game == "Pong" and (means >= GOAL).any():
        at = steps[(means >= GOAL).argmax()]
        seconds = np.interp(at, metrics["env_steps"], metrics["wall_seconds"])
        result |= {"steps_to_goal": int(at), "seconds_to_goal": round(seconds)}
    return result


def publish(results: dict[str, Any]) -> None:
    rows = []
    for name in (name for name in RUNS if name in results):
        run, goal = results[name], "never" if "Pong" in name else ""
        if "seconds_to_goal" in run:
            goal = f"{run['steps_to_goal']:,} steps, {run['seconds_to_goal']} s"
        scores = run["first_games"], run["last_games"], f"{np.mean(run['evaluation']):.1f}"
        rows.append([*name.split(), run["cores"], f"{run['steps']:,}", *scores, goal])
    header = ["Game", "Seed", "Cores", "Steps", "First 16 games", "Last 16", "Evaluation", "To +18"]
    report.publish("fast", header, rows)
    if all(name in results for name in (*RUNS[:3], PEER)):
        ours = statistics.median(results[name].get("seconds_to_goal", np.inf) for name in RUNS[:3])
        theirs = PEER_STEPS / statistics.median(speeds(results[PEER]))
        header = ["Median seconds to +18", "PyTorch's seconds for 400k steps", "Ratio", "Target"]
        target = "at most 1" + " (missed)" * (ours > theirs)
        row = [ours, round(theirs), f"**{ours / theirs:.2f}**", target]
        report.publish("fast_ratio", header, [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help=f"Some of {[PEER, *RUNS]}.")
    wanted = parser.parse_args().only
    for name in (name for name in (PEER, *RUNS) if any(text in name for text in wanted)):
        if name == PEER:
            result = race([Contender(PEER, "torch_loop pong float32")], turns=20)[PEER]
        else:
            result = train(*name.split())
        report.update("pong_fast", {name: result})
    publish(report.load("pong_fast"))


if __name__ == "__main__":
    main()
