"""`--preset fast`: the time to +18 on Pong, and scores on other games.

    python -m benchmarks.pong_fast [--only TEXT ...]

A run has reached +18 when its last 16 training games average that. Its time includes compiling.
"""

import argparse
from typing import Any

import numpy as np

from benchmarks import atari_runs, report

RUNS = ["Pong 0", "Pong 1", "Pong 2", "Breakout 0", "Qbert 0"]
OTHER_GAMES_STEPS = 120_000


def train(game: str, seed: str) -> dict[str, Any]:
    flags = ["--algo", "c51", "--preset", "fast", "--no-save-replay"]
    flags += [] if game == "Pong" else ["--steps", str(OTHER_GAMES_STEPS)]
    return atari_runs.train(flags, game, int(seed))


def publish(results: dict[str, Any]) -> None:
    rows = []
    for name in (name for name in RUNS if name in results):
        run = results[name]
        means = run["first_games"], run["last_games"], f"**{np.mean(run['evaluation']):.1f}**"
        goal = [
            f"{run[key]:,}" if key in run else "" for key in ("steps_to_goal", "seconds_to_goal")
        ]
        rows.append([*name.split(), f"{run['steps']:,}", *means, *goal])
    scores = ["First 16 games", "Last 16", "Evaluation", "Steps to +18", "Seconds to +18"]
    report.publish("fast", ["Game", "Seed", "Steps", *scores], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help=f"Some of {RUNS}.")
    for name in report.chosen(parser, RUNS, parser.parse_args().only):
        report.update("pong_fast", {name: train(*name.split())})
    publish(report.load("pong_fast"))


if __name__ == "__main__":
    main()
