"""Learning curves from run folders, grouped by the settings that differ between them."""

import pprint
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxrl_book.analysis.experiments import Experiment, agent_names, experiments_of
from jaxrl_book.analysis.statistics import estimate, interquartile_mean
from jaxrl_book.envs.sources import NO_ENV
from jaxrl_book.errors import InputError, unknown
from jaxrl_book.runs.display import Notify
from jaxrl_book.runs.saved import SavedRun
from jaxrl_book.runs.storage import config
from jaxrl_book.runs.storage.folder import RunFolder

_POINTS = 200
_LACKING = {"return": "finished episode", "evaluation": "evaluation from eval_every"}
Series = tuple[np.ndarray, np.ndarray]


class Curve(NamedTuple):
    """The interquartile mean over `runs` runs, and its confidence band."""

    env: str
    label: str
    runs: int
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray


def learning_curves(
    folders: Sequence[RunFolder],
    by_time: bool,
    window: int,
    notify: Notify,
    what: str = "return",
    labels: Mapping[Path, str] | None = None,
) -> list[Curve]:
    """Each run's mean over its last `window` values, compared over the span that all cover.

    `what` is `return`, `evaluation`, or a column of `metrics.csv`.
    """
    if what not in _LACKING and not any(what in folder.metrics.read() for folder in folders):
        columns = {name for folder in folders for name in folder.metrics.read()}
        raise unknown("metric", what, [*_LACKING, *sorted(columns)])
    groups: dict[str, tuple[Experiment, list[Series]]] = {}
    lacking = _LACKING.get(what, f"value of {what}")
    experiments = experiments_of([SavedRun(folder) for folder in folders], labels or {}, notify)
    for folder, settings in zip(folders, experiments, strict=True):
        if (found := _series(folder, what, by_time, window)) is None:
            notify(f"{folder.path} has no {lacking} yet, so it is left out.")
        else:
            groups.setdefault(pprint.pformat(settings), (settings, []))[1].append(found)
    if not groups:
        raise InputError(f"there is no {lacking} to plot")

    curves = []
    for panel in dict.fromkeys(_panel(settings) for settings, _ in groups.values()):
        here = [(settings, runs) for settings, runs in groups.values() if _panel(settings) == panel]
        names = agent_names([settings for settings, _ in here], [panel] * len(here), False)
        for name, (_, runs) in zip(names, here, strict=True):
            end = min(x[-1] for x, _ in runs)
            grid = np.linspace(min(max(x[0] for x, _ in runs), end), end, _POINTS)
            scores = np.stack([np.interp(grid, x, y) for x, y in runs], -1)
            band = estimate(interquartile_mean, [scores])
            curves.append(Curve(panel, name, len(runs), grid, *band))
    return curves


def are_offline(folders: Sequence[RunFolder]) -> bool:
    return all(folder.read_summary().get("data", {}).get("offline") for folder in folders)


def usual_metric(folders: Sequence[RunFolder]) -> str:
    """An offline run has no training episodes, so it shows the next best thing that it has."""
    if not are_offline(folders):
        return "return"
    if any(folder.evaluations.path.exists() for folder in folders):
        return "evaluation"
    return "action_match" if any("action_match" in x.metrics.read() for x in folders) else "loss"


def _panel(settings: Experiment) -> str:
    if (env := settings["env"]) == NO_ENV:
        return settings["data"].name
    return env if isinstance(env, str) and not config.is_custom(env) else "Your environment"


def _values(folder: RunFolder, what: str) -> Series:
    log = {"return": folder.episodes, "evaluation": folder.evaluations}.get(what, folder.metrics)
    columns, empty = log.read(), np.zeros(0)
    values = columns.get("return" if what in _LACKING else what, empty)
    steps, known = columns.get("env_steps", empty)[: len(values)], np.isfinite(values)
    if what != "evaluation":
        return steps[known], values[known]
    steps, index = np.unique(steps[known], return_inverse=True)
    return steps, np.bincount(index, values[known]) / np.bincount(index)


def _series(folder: RunFolder, what: str, by_time: bool, window: int) -> Series | None:
    steps, values = _values(folder, what)
    if not len(steps):
        return None
    smooth = pd.Series(values).rolling(window, min_periods=1).mean().to_numpy()
    summary = folder.read_summary()
    # The mean stands until the run ends, although no episode may end on its last step.
    steps = np.append(steps, max(steps[-1], summary.get("env_steps", 0)))
    if by_time:
        metrics = folder.metrics.read()
        known_steps = [0, *metrics.get("env_steps", [])]
        seconds = [summary.get("compile_seconds", 0.0), *metrics.get("wall_seconds", [])]
        steps = np.interp(steps, known_steps, np.minimum.accumulate(seconds[::-1])[::-1])
    return steps, np.append(smooth, smooth[-1])
