"""Learning curves from run folders, grouped by the settings that differ between them."""

import pprint
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl_book.analysis import statistics
from jaxrl_book.errors import InputError
from jaxrl_book.fingerprints import Fingerprint
from jaxrl_book.runs.planning.options import RESUMABLE
from jaxrl_book.runs.planning.plan import Notify
from jaxrl_book.runs.saved import read_settings
from jaxrl_book.runs.storage import config
from jaxrl_book.runs.storage.folder import RunFolder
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
        settings = _experiment(folder, notify)
        if (series := _series(folder, by_time, window)) is None:
            notify(f"{folder.path} has no finished episode yet, so it is left out.")
        else:
            groups.setdefault(pprint.pformat(settings), (settings, []))[1].append(series)
    if not groups:
        raise InputError("there is no finished episode to plot")

    curves = []
    for settings, runs in groups.values():
        end = min(x[-1] for x, _ in runs)
        grid = np.linspace(min(max(x[0] for x, _ in runs), end), end, _POINTS)
        scores = np.array([np.interp(grid, x, y) for x, y in runs])
        rivals = [other for other, _ in groups.values() if _panel(other) == _panel(settings)]
        label, band = _label(settings, rivals), statistics.with_interval(scores)
        curves.append(Curve(_panel(settings), label, len(runs), grid, *band))
    return curves


def _experiment(folder: RunFolder, notify: Notify) -> dict[str, Any]:
    """The settings that matter, with a fingerprint for each Python object."""
    settings = {k: v for k, v in read_settings(folder).items() if k not in _IGNORED}
    settings |= folder.read_origin().objects
    if unknown := [name for name, value in settings.items() if config.is_custom(value)]:
        notify(f"{folder.path} does not say which {unknown[0]} it had; check that it belongs here.")
    return settings


def _panel(settings: dict[str, Any]) -> str:
    is_named = isinstance(env := settings["env"], str) and not config.is_custom(env)
    return env if is_named else "Your environment"


def _series(folder: RunFolder, by_time: bool, window: int) -> tuple[np.ndarray, np.ndarray] | None:
    episodes = folder.episodes.read()
    if not len(steps := episodes.get("env_steps", np.zeros(0))):
        return None
    totals = np.concatenate([[0.0], np.cumsum(episodes["return"])])
    stop = np.arange(1, len(totals))
    start = np.maximum(stop - window, 0)
    smooth = (totals[stop] - totals[start]) / (stop - start)
    metrics, summary = folder.metrics.read(), folder.read_summary()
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
            words.append(_spelt(settings[name], [other[name] for other in rivals]))
        rivals = [other for other in rivals if other[name] == settings[name]]
    for name, value in settings.items():
        # Where a switch differs, it is named, and what it turns on is not.
        absent = None if isinstance(value, Fingerprint) else value
        others = [other.get(name, absent) for other in rivals]
        if any(other != value for other in others):
            words.append(f"{name}={_spelt(value, others)}")
    return ", ".join(words) or _spelt(settings["algo"], [])


def _spelt(value: Any, others: list[Any]) -> str:
    """A Python object goes by its name, and by as much more as it takes to tell it apart."""
    if not isinstance(value, Fingerprint):
        return to_text(value)
    alike = [
        o for o in others if isinstance(o, Fingerprint) and o != value and o.name == value.name
    ]
    if not alike:
        return value.name
    if all(other.arguments != value.arguments for other in alike):
        return f"{value.name}({value.arguments})"
    return f"{value.name} #{value.digest}"
