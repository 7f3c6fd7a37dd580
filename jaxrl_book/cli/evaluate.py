"""`python -m jaxrl_book.evaluate`."""

import contextlib
import json
import sys
from pathlib import Path

from jaxrl_book.cli.flags import Parser
from jaxrl_book.errors import InputError
from jaxrl_book.formatting import significant
from jaxrl_book.runs.display import describe_evaluation


def main(argv: list[str]) -> None:
    parser = Parser("evaluate", "Play a saved run's agent, and report its raw returns.")
    parser.add_argument("run", metavar="DIR", help="Run folder.")
    parser.add_playing(episodes=10)
    parser.add_argument("--video", metavar="FILE", type=Path, help="Also record a .gif or .mp4.")
    beliefs_help = "In the video, draw what the agent makes of each action."
    parser.add_argument("--beliefs", action="store_true", help=beliefs_help)
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    args = parser.parse(argv)

    from jaxrl_book.api import load
    from jaxrl_book.deploy.video import check_path
    from jaxrl_book.runners.evaluation import ActionSelection

    if "video" in args:
        check_path(args["video"])
    elif "beliefs" in args:
        raise InputError("--beliefs has no effect without --video")
    how = {"sample": "sample" in args, "epsilon": args["epsilon"]}
    # An environment that prints must not spoil the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        which = {"env": args["env"], "checkpoint": args["checkpoint"]}
        run = load(args["run"], **which, trust="trust" in args)
        played = run.play(args["episodes"], args["seed"], **how)
        if "video" in args:
            score = run.record(args["video"], args["seed"], beliefs="beliefs" in args, **how)
            print(f"Recorded an episode with return {significant(score)} in {args['video']}")
    steps = int(run.state.steps)
    if "json" in args:
        print(json.dumps(played | {"env_steps": steps}))
    else:
        selection = ActionSelection(how["sample"], float(how["epsilon"]))
        line, *infos = describe_evaluation(played, selection)
        print(f"Mean return {line}, after {steps:,} steps of training.", *infos, sep="\n")
