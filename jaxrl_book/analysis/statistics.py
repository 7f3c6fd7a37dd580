"""Sum up scores over seeds and tasks, after Agarwal et al. (2021).

`Scores` has an array for each task, with the runs on its last axis. Tasks may have different
numbers of runs, and each task weighs the same.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Scores = list[np.ndarray]
CONFIDENCE = 0.95
_RESAMPLES, _BATCHES = 2_000, 10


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
    shares[shares < 1e-12] = 0  # rounding must not let a huge outlier in
    return (np.take_along_axis(pooled, order, -1) * shares).sum(-1) / shares.sum(-1)


def median(scores: Scores) -> np.ndarray:
    """Of the tasks' means."""
    return np.median([x.mean(-1) for x in scores], 0)


def mean(scores: Scores) -> np.ndarray:
    return np.mean([x.mean(-1) for x in scores], 0)


def optimality_gap(scores: Scores) -> np.ndarray:
    """The mean shortfall from a score of 1. Lower is better."""
    return mean([np.maximum(1 - x, 0) for x in scores])


AGGREGATES = {
    "interquartile mean": interquartile_mean,
    "median": median,
    "mean": mean,
    "optimality gap": optimality_gap,
}


def estimate(statistic: Callable[[Scores], np.ndarray], scores: Scores) -> Estimate:
    """With a stratified percentile bootstrap: runs are resampled within each task."""
    resamples, repeats = _distinct_resamples(_sizes(scores))
    found = [
        statistic([x[..., runs[batch]] for x, runs in zip(scores, resamples, strict=True)])
        for batch in np.array_split(np.arange(len(resamples[0])), _BATCHES)
    ]
    return _with_interval(statistic(scores), np.concatenate(found, -1)[..., repeats], scores)


def profile(scores: Scores, thresholds: np.ndarray) -> Estimate:
    """The share of runs that score above each threshold."""
    above = [(x > thresholds[:, None]).astype(float) for x in scores]
    weights = _resampled_weights(_sizes(scores), 0)
    resampled = sum(x @ w.T for x, w in zip(above, weights, strict=True)) / len(scores)
    return _with_interval(mean(above), resampled, scores)


def probability_of_improvement(ours: Scores, theirs: Scores) -> Estimate:
    """That a run of ours beats one of theirs on a random task. A tie counts as half."""
    wins = [(1 + np.sign(x[:, None] - y)) / 2 for x, y in zip(ours, theirs, strict=True)]
    weights = _resampled_weights(_sizes(ours), 0), _resampled_weights(_sizes(theirs), 1)
    resampled = [np.einsum("bj,bj->b", u @ w, v) for w, u, v in zip(wins, *weights, strict=True)]
    return _with_interval(np.mean([w.mean() for w in wins]), np.mean(resampled, 0), ours + theirs)


def _with_interval(centre: Any, resampled: Any, scores: Scores) -> Estimate:
    """One run says nothing about spread, so if any task has only one, the interval is NaN."""
    if min(_sizes(scores)) < 2:
        return Estimate(centre, centre * np.nan, centre * np.nan)
    tail = (1 - CONFIDENCE) / 2
    return Estimate(centre, *np.quantile(resampled, [tail, 1 - tail], axis=-1))


def _sizes(scores: Scores) -> tuple[int, ...]:
    return tuple(x.shape[-1] for x in scores)


@functools.lru_cache(16)
def _distinct_resamples(sizes: tuple[int, ...]) -> tuple[list[np.ndarray], np.ndarray]:
    """Each task's runs in the distinct resamples, and which of those each resample is.

    Five runs can be resampled in only 126 ways, so this saves most of the work.
    """
    rng = np.random.default_rng(0)
    runs = [np.sort(rng.integers(size, size=(_RESAMPLES, size))) for size in sizes]
    distinct, repeats = np.unique(np.hstack(runs), axis=0, return_inverse=True)
    return np.hsplit(distinct, np.cumsum(sizes[:-1], dtype=int)), repeats


@functools.lru_cache(128)
def _resampled_weights(sizes: tuple[int, ...], seed: int) -> list[np.ndarray]:
    """Each run's share of each resample, which makes a mean over it one matrix product."""
    rng = np.random.default_rng(seed)
    return [rng.multinomial(size, np.full(size, 1 / size), _RESAMPLES) / size for size in sizes]
