"""Sum up scores over seeds and tasks, after Agarwal et al. (2021).

`Scores` has an array for each task, with the runs on its last axis. Tasks may have different
numbers of runs, and each task weighs the same.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxrl_book.analysis.statistics import CONFIDENCE

Scores = list[np.ndarray]
_RESAMPLES, _AT_ONCE = 2_000, 100


class Estimate(NamedTuple):
    centre: Any
    low: Any
    high: Any


def interquartile_mean(scores: Scores) -> np.ndarray:
    """Of all the runs together, without the lowest and the highest quarter, rounded down."""
    pooled = np.concatenate(scores, -1)
    weights = np.concatenate([np.full(x.shape[-1], 1 / x.shape[-1] / len(scores)) for x in scores])
    order, cut = pooled.argsort(-1), len(weights) // 4 / len(weights)
    edges = np.clip(np.cumsum(weights[order], -1), cut, 1 - cut)
    shares = np.diff(edges, prepend=cut, axis=-1)
    return (np.take_along_axis(pooled, order, -1) * shares).sum(-1) / (1 - 2 * cut)


def median(scores: Scores) -> np.ndarray:
    """Of the tasks' means."""
    return np.median([x.mean(-1) for x in scores], 0)


def mean(scores: Scores) -> np.ndarray:
    return np.mean([x.mean(-1) for x in scores], 0)


def optimality_gap(scores: Scores) -> np.ndarray:
    """The mean shortfall from a score of 1. Lower is better."""
    return 1 - mean([np.minimum(x, 1) for x in scores])


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """[..., thresholds]: the share of runs that score above each."""
    return mean([x[..., None, :] > thresholds[:, None] for x in scores])


def chance_of_beating(ours: Scores, theirs: Scores) -> np.ndarray:
    """That a run of ours beats one of theirs on a random task. A tie counts as half."""
    signs = (np.sign(x[..., :, None] - y[..., None, :]) for x, y in zip(ours, theirs, strict=True))
    return np.mean([(1 + sign.mean((-1, -2))) / 2 for sign in signs], 0)


AGGREGATES = {
    "interquartile mean": interquartile_mean,
    "median": median,
    "mean": mean,
    "optimality gap": optimality_gap,
}


def estimate(statistic: Callable[..., np.ndarray], *agents: Scores) -> Estimate:
    """With a stratified percentile bootstrap: runs are drawn again within each task.

    One run says nothing about spread, so if any task has only one, the interval is NaN.
    """
    centre, rng = statistic(*agents), np.random.default_rng(0)
    if any(len(x) < 2 for scores in agents for x in scores):
        return Estimate(centre, centre * np.nan, centre * np.nan)

    def redrawn(scores: Scores) -> Scores:
        return [rng.choice(x, (_AT_ONCE, len(x))) for x in scores]

    found = [statistic(*map(redrawn, agents)) for _ in range(_RESAMPLES // _AT_ONCE)]
    tail = (1 - CONFIDENCE) / 2
    return Estimate(centre, *np.quantile(np.concatenate(found), [tail, 1 - tail], axis=0))
