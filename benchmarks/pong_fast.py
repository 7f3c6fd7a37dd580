"""`--preset fast` beside the same preset in the first release: the time to +18 on Pong, and scores
on other games.

    python -m benchmarks.pong_fast [--only TEXT ...] [--cpu NAME]

A run has reached +18 when its last 16 training games average that, and it is stopped there. Its
time includes compiling. The release comes from this clone's history. Keep the machine idle.
"""

import math
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import atari_runs, report
from benchmarks.release import RELEASE, VERSIONS, code_of

PONG = [f"Pong {seed}" for seed in range(3)]
OTHER_GAMES = [f"{game} {seed}" for game in ("Breakout", "Qbert") for seed in range(2)]
RUNS = [f"{run} {version}" for run in PONG + OTHER_GAMES for version in VERSIONS]
FLAGS = ["--algo", "c51", "--preset", "fast", "--no-save-replay"]
OTHER_GAMES_STEPS = 120_000
_POLL_SECONDS = 5.0
_GOAL_KEYS = "steps_to_goal", "seconds_to_goal"


def race_to_goal(flags: list[str], seed: int, code: Path, out: Path) -> dict[str, Any]:
    from jaxrl_book.backend.cores import cores
    from jaxrl_book.runs.storage.folder import RunFolder

    folder, command = RunFolder(out), atari_runs.command(flags, "Pong", seed, out)
    with atari_runs.started_cold(command, cwd=code) as process:
        while process.poll() is None and not atari_runs.time_to_goal(folder):
            time.sleep(_POLL_SECONDS)
        process.terminate()
        process.wait()  # for its last row of metrics
    if not (reached := atari_runs.time_to_goal(folder)) and process.returncode:
        raise SystemExit(process.returncode)
    return {"cores": cores(), **reached}


def measure(name: str) -> dict[str, Any]:
    game, seed, version = name.split()
    with tempfile.TemporaryDirectory() as scratch:
        code, out = code_of(version, Path(scratch)), Path(scratch) / "run"
        if game == "Pong":
            return race_to_goal(FLAGS, int(seed), code, out)
        flags = [*FLAGS, "--steps", str(OTHER_GAMES_STEPS)]
        return atari_runs.train(flags, game, int(seed), out, code)


def publish_pong(results: dict[str, Any]) -> None:
    """A version has a row once all its seeds are from one machine, and a ratio if the release's
    are from that machine too."""

    def written(value: float) -> str:
        return "never" if value == math.inf else f"{value:,}"

    rows, release_seconds = [], {}
    for version in VERSIONS:
        runs = [results.get(f"{run} {version}") for run in PONG]
        machines = {run and f"{run['cores']} ({run['cpu']})" for run in runs}
        if len(machines) > 1 or not (machine := machines.pop()):
            print(f"{version} has no row until all its Pong runs are made on one machine.")
            continue
        steps, seconds = ([run.get(key, math.inf) for run in runs] for key in _GOAL_KEYS)
        median = statistics.median(seconds)
        cell = f"**{written(median)}**"
        if version == RELEASE:
            release_seconds[machine] = median
        elif max(median, release_seconds.get(machine, math.inf)) < math.inf:
            cell += f" ({median / release_seconds[machine]:.2f} of the release's)"
        each = ("; ".join(map(written, values)) for values in (steps, seconds))
        rows.append([version, machine, *each, cell])
    report.publish("fast", ["Code", "Cores", "Steps to +18", "Seconds to +18", "Median"], rows)


def publish_other_games(results: dict[str, Any]) -> None:
    def cell(run: dict[str, Any] | None) -> str:
        return (
            f"**{np.mean(run['evaluation']):,.1f}** ({run['last_games']:,})" if run else "Not run"
        )

    rows = [
        [*run.split(), *(cell(results.get(f"{run} {version}")) for version in VERSIONS)]
        for run in OTHER_GAMES
    ]
    report.publish("fast_elsewhere", ["Game", "Seed", *VERSIONS], rows)


def main() -> None:
    names, cpu = report.runs_asked_for(__doc__, RUNS)
    for name in names:
        run = measure(name) | {"cpu": cpu}
        report.update("pong_fast", {name: run})
    publish_pong(results := report.load("pong_fast"))
    publish_other_games(results)


if __name__ == "__main__":
    main()
