"""Do the Atari defaults learn? Trains each agent on Pong, and redraws the table and the curves.

    python -m benchmarks.atari_defaults [--only AGENT ...] [--cpu NAME]

Every agent has its default settings, but for a cheap torso and a shorter run. C51 has its own
benchmark, `pong`. Each result is saved as it comes.
"""

import argparse
from typing import Any, NamedTuple

import numpy as np

from benchmarks import atari_runs, report


class Case(NamedTuple):
    steps: int
    target: str
    actors: int = 0
    seed: int = 0  # tuning has seeds from 100, and a case that led to more has moved on
    torso: str = "tiny"

    @property
    def flags(self) -> list[str]:
        actors = ["--actors", str(self.actors)] * bool(self.actors)
        return ["--network", self.torso, "--steps", str(self.steps), *actors]


FROM_REPLAY = {
    "dqn": Case(600_000, "+15", seed=1),
    "rainbow": Case(300_000, "+15", seed=2, torso="small"),
    "qr_dqn": Case(400_000, "+15"),
    "iqn": Case(300_000, "+15"),
    "r2d2": Case(400_000, "Above 0", actors=2),
}
CASES = FROM_REPLAY | {
    "ppo": Case(1_000_000, "+15"),
    "pqn": Case(1_000_000, "+15", seed=3, torso="small"),
    "impala": Case(1_000_000, "Above 0", actors=2),
    "a3c": Case(500_000, "Rising"),
}


def measure(algo: str) -> dict[str, Any]:
    case = CASES[algo]
    return atari_runs.train(["--algo", algo, *case.flags, "--no-save-replay"], "Pong", case.seed)


def publish(results: dict[str, Any]) -> None:
    rows, curves = [], []
    for algo, case in CASES.items():
        if run := results.get(algo):
            agent = f"`{algo}{f' --actors {case.actors}' * bool(case.actors)}`"
            scores = f"{run['last_games']:+.1f}", f"**{np.mean(run['evaluation']):+.1f}**"
            setup = agent, f"`{case.torso}`", case.seed, *atari_runs.cost(run)
            rows.append([*setup, *scores, case.target])
            panel = "Pong, from replay" if algo in FROM_REPLAY else "Pong, without replay"
            curves.append(atari_runs.curve(run, panel, algo))
    header = ["Agent", "Torso", "Seed", *atari_runs.COST, "Last 16 games", "Evaluation", "Target"]
    report.publish("atari_defaults", header, rows)
    atari_runs.draw(curves, "atari_defaults")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=CASES, choices=CASES, metavar="AGENT")
    report.add_cpu_name(parser)
    args = parser.parse_args()
    for algo in args.only:
        run = measure(algo) | {"cpu": args.cpu}
        report.update("atari_defaults", {algo: run})
    publish(report.load("atari_defaults"))


if __name__ == "__main__":
    main()
