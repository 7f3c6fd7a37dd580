"""One whole run of the `train` command on an Atari game, boiled down to what the tables need.

Every time is the run's own `wall_seconds`, with nothing compiled yet. It starts after the imports.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

GOAL, GAMES, CURVE_POINTS = 18, 16, 20
_POLL_SECONDS = 2.0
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


def train(flags: Sequence[str], game: str, seed: int, out: Path | None = None) -> dict[str, Any]:
    """If the command fails, so does this program, with the command's message and exit status."""
    with tempfile.TemporaryDirectory() as scratch:
        out = out or Path(scratch)
        if status := subprocess.call(command(flags, game, seed, out), env=os.environ | _COLD):
            raise SystemExit(status)
        return summarize(out)


def train_to_goal(
    flags: Sequence[str],
    seed: int,
    out: Path,
    seconds: float = math.inf,
    while_training: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """On Pong, until the last `GAMES` games average `GOAL`, the run ends, or `seconds` pass."""
    from jaxrl_book.backend.cores import cores
    from jaxrl_book.runs.storage.folder import RunFolder

    folder, deadline = RunFolder(out), time.monotonic() + seconds
    words = command(flags, "Pong", seed, out)
    with subprocess.Popen(words, env=os.environ | _COLD, stdout=2) as process:
        try:
            while process.poll() is None and time.monotonic() < deadline:
                if steps_to_goal(episodes := folder.episodes.read()):
                    break
                if len(episodes.get("return", ())):
                    while_training()
                time.sleep(_POLL_SECONDS)
            if status := process.poll():
                raise SystemExit(status)
        finally:
            process.terminate()
    return {"cores": cores(), **time_to_goal(folder)}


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
        result["last_games"] = round(means[-1], 1)
    return result | (time_to_goal(folder) if folder.read_config()["env"] == "Pong" else {})
