"""`python -m jaxrl_book.evaluate`."""

import contextlib
import json
import statistics
import sys
from pathlib import Path

from jaxrl_book.cli.flags import Parser


def main(argv: list[str]) -> None:
    parser = Parser("evaluate", "Play a saved run's agent greedily, and report its raw returns.")
    parser.add_argument("run", metavar="DIR", help="Run folder.")
    parser.add_argument("--episodes", metavar="N", default=10, help="Episodes to play. [10]")
    parser.add_argument("--seed", metavar="S", default=0, help="Seed of the episodes. [0]")
    parser.add_argument("--video", metavar="FILE", type=Path, help="Also record a .gif or .mp4.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    args = parser.parse(argv)

    from jaxrl_book.analysis.video import check_path
    from jaxrl_book.api import load

    if "video" in args:
        check_path(args["video"])
    # An environment that prints must not spoil the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        run = load(args["run"])
        returns = run.evaluate(args["episodes"], args["seed"])
        if "video" in args:
            score = run.record(args["video"], args["seed"])
            print(f"Recorded an episode with return {score:.1f} in {args['video']}")
    mean, steps = statistics.fmean(returns), int(run.state.steps)
    if "json" in args:
        print(json.dumps({"mean_return": mean, "returns": returns, "env_steps": steps}))
    else:
        print(
            f"Mean return {mean:.1f} over {len(returns)} greedy episode(s), from "
            f"{min(returns):.1f} to {max(returns):.1f}, after {steps:,} steps of training."
        )
