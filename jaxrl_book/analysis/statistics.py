"""Summaries over seeds, after Agarwal et al. (2021)."""

import numpy as np
import scipy.stats

CONFIDENCE = 0.95
_RESAMPLES = 2_000


def interquartile_mean(scores: np.ndarray, axis: int = 0) -> np.ndarray:
    """The mean of the middle half, which one lucky or failed seed cannot move far."""
    return scipy.stats.trim_mean(scores, 0.25, axis=axis)


def with_interval(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The interquartile mean over axis 0, and its percentile bootstrap interval.

    One seed says nothing about spread, so its interval is NaN.
    """
    centre = interquartile_mean(scores)
    if len(scores) < 2:
        return centre, centre * np.nan, centre * np.nan
    interval = scipy.stats.bootstrap(
        (scores,),
        interquartile_mean,
        n_resamples=_RESAMPLES,
        batch=200,
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return centre, interval.low, interval.high
