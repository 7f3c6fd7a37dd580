"""Learning curves from run folders, grouped by the settings that differ between them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl_book.analysis import statistics
from jaxrl_book.errors import InputError
from jaxrl_book.runs.planning.options import RESUMABLE
from jaxrl_book.runs.planning.plan import Notify
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.runs.storage.tables import read_table
from jaxrl_book.settings.parsing import to_text

_POINTS = 200
# Runs that differ only in these are repeats of one experiment.
_IGNORED = {"seed", *RESUMABLE} - {"devices"}


class Curve(NamedTuple):
    """The interquartile mean over `runs` runs, and its confidence band."""

    env: str
    label: str
    runs: int
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray


def find_runs(paths: Sequence[str | Path]) -> list[RunFolder]:
    """The run folders at or below the paths. A cluster's other processes are not repeats."""
    found: dict[Path, RunFolder] = {}
    for path in map(Path, paths):
        below = (RunFolder(file.parent.resolve()) for file in sorted(path.rglob("config.toml")))
        runs = [RunFolder(path.resolve())] if RunFolder(path).holds_run else list(below)
        runs = [run for run in runs if run.holds_run and not RunFolder(run.path.parent).holds_run]
        if not runs:
            raise InputError(f"{path} {'holds no run' if path.exists() else 'does not exist'}")
        found |= {run.path: run for run in runs}
    return list(found.values())


def learning_curves(
    folders: Sequence[RunFolder], by_time: bool, window: int, notify: Notify
) -> list[Curve]:
    """Each run's mean over its last `window` episodes, compared over the span that all cover."""
    groups: dict[str, tuple[dict[str, Any], list[Any]]] = {}
    for folder in folders:
        folder.require_run()
        settings = {k: v for k, v in folder.read_config().items() if k not in _IGNORED}
        if (series := _series(folder, by_time, window)) is None:
            notify(f"{folder.path} has no finished episode yet, so it is left out.")
        else:
            groups.setdefault(repr(sorted(settings.items())), (settings, []))[1].append(series)
    if not groups:
        raise InputError("there is no finished episode to plot")

    curves = []
    for settings, runs in groups.values():
        end = min(x[-1] for x, _ in runs)
        grid = np.linspace(min(max(x[0] for x, _ in runs), end), end, _POINTS)
        scores = np.array([np.interp(grid, x, y) for x, y in runs])
        rivals = [other for other, _ in groups.values() if other["env"] == settings["env"]]
        label, band = _label(settings, rivals), statistics.with_interval(scores)
        curves.append(Curve(settings["env"], label, len(runs), grid, *band))
    return curves


def _series(folder: RunFolder, by_time: bool, window: int) -> tuple[np.ndarray, np.ndarray] | None:
    episodes = read_table(folder.episodes)
    if not len(steps := episodes.get("env_steps", np.zeros(0))):
        return None
    totals = np.concatenate([[0.0], np.cumsum(episodes["return"])])
    stop = np.arange(1, len(totals))
    start = np.maximum(stop - window, 0)
    smooth = (totals[stop] - totals[start]) / (stop - start)
    metrics, summary = read_table(folder.metrics), folder.read_summary()
    # The mean stands until the run ends, although no episode may end on its last step.
    steps = np.append(steps, max(steps[-1], summary.get("env_steps", 0)))
    if by_time:
        known_steps = [0, *metrics.get("env_steps", [])]
        seconds = [summary.get("compile_seconds", 0.0), *metrics.get("wall_seconds", [])]
        steps = np.interp(steps, known_steps, np.minimum.accumulate(seconds[::-1])[::-1])
    return steps, np.append(smooth, smooth[-1])


def _label(settings: dict[str, Any], rivals: list[dict[str, Any]]) -> str:
    """Name only what tells this curve from the others: an algorithm implies its defaults."""
    words = []
    for name in ("algo", "preset"):
        if any(other[name] != settings[name] for other in rivals):
            words.append(settings[name])
        rivals = [other for other in rivals if other[name] == settings[name]]
    for name, value in settings.items():
        if any(other.get(name, value) != value for other in rivals):
            words.append(f"{name}={to_text(value)}")
    return ", ".join(words) or settings["algo"]
