"""One whole run of the `train` command on an Atari game, boiled down to what the tables need."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import report

GOAL, GAMES, CURVE_POINTS = 18, 16, 20
COST = ["Steps", "Cores", "Minutes"]
_COLD = {"JAX_ENABLE_COMPILATION_CACHE": "false"}


def running_means(episodes: dict[str, np.ndarray]) -> np.ndarray:
    """The mean of every `GAMES` training games in a row."""
    if len(episodes.get("return", ())) < GAMES:
        return np.zeros(0)
    return np.convolve(episodes["return"], np.ones(GAMES), "valid") / GAMES


def steps_to_goal(episodes: dict[str, np.ndarray]) -> int | None:
    reached = np.flatnonzero(running_means(episodes) >= GOAL)
    return int(episodes["env_steps"][reached[0] + GAMES - 1]) if len(reached) else None


def time_to_goal(folder: Any) -> dict[str, int]:
    """Of a `RunFolder` on Pong, which may still be in use. Empty if it has not got there."""
    if not (at := steps_to_goal(folder.episodes.read())):
        return {}
    metrics = folder.metrics.read()
    seconds = np.interp(at, metrics["env_steps"], metrics["wall_seconds"])
    return {"steps_to_goal": at, "seconds_to_goal": round(seconds)}


def command(flags: Sequence[str], game: str, seed: int, out: Path) -> list[str]:
    ours = ["--env", game, "--seed", str(seed), "--out", str(out)]
    return [sys.executable, "-m", "jaxrl_book.train", *flags, *ours]


@contextlib.contextmanager
def started_cold(command: list[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """The running command, with nothing compiled yet. It does not outlive the block."""
    with subprocess.Popen(command, env=os.environ | _COLD, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def train(
    flags: Sequence[str],
    game: str,
    seed: int,
    out: Path | None = None,
    code: Path | None = None,
    cold: bool = False,
) -> dict[str, Any]:
    """If the command fails, so does this program, with the command's message and exit status.

    `code` is a folder with another version of the package. With `cold`, nothing is compiled yet.
    """
    with tempfile.TemporaryDirectory() as scratch:
        out = out or Path(scratch)
        env = os.environ | _COLD if cold else None
        if status := subprocess.run(command(flags, game, seed, out), cwd=code, env=env).returncode:
            raise SystemExit(status)
        return summarize(out)


def summarize(path: Path) -> dict[str, Any]:
    """`seconds` include compiling and the evaluation, and `training_seconds` only the former."""
    from jaxrl_book.backend.cores import cores
    from jaxrl_book.runs.storage.folder import RunFolder

    folder = RunFolder(path)
    episodes, metrics = folder.episodes.read(), folder.metrics.read()
    summary = folder.read_summary()
    stretch = np.ceil(episodes["env_steps"] * CURVE_POINTS / summary["env_steps"])
    result = {
        "cores": cores(),
        "steps": summary["env_steps"],
        "seconds": round(summary["wall_seconds"]),
        "training_seconds": round(metrics["wall_seconds"][-1]),
        "evaluation": summary["evaluation"]["returns"],
        "curve": [
            [round(episodes[name][stretch == at].mean(), 1) for name in ("env_steps", "return")]
            for at in np.unique(stretch)
        ],
    }
    if len(means := running_means(episodes)):
        result |= {"first_games": round(means[0], 1), "last_games": round(means[-1], 1)}
    return result | (time_to_goal(folder) if folder.read_config()["env"] == "Pong" else {})


def cost(run: dict[str, Any]) -> list[str]:
    """A table's cells under `COST`."""
    cores = f"{run['cores']} ({run['cpu']})"
    return [f"{round(run['steps'], -3):,}", cores, f"{run['seconds'] / 60:.0f}"]


def curve(run: dict[str, Any], panel: str, label: str) -> Any:
    from jaxrl_book.analysis.curves import Curve

    steps, returns = np.array(run["curve"]).T
    return Curve(panel, label, 1, steps, returns, returns, returns)


def draw(curves: Sequence[Any], name: str) -> None:
    from jaxrl_book.analysis import figures

    path = report.ROOT / "docs" / "images" / f"{name}.png"
    figures.draw(curves, "Environment steps", "Training return", path)
