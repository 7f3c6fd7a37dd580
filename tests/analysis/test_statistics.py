"""The statistics, against values worked by hand and against scipy."""

import numpy as np
import pytest
import scipy.stats

from jaxrl_book.analysis import statistics

OURS = [
    np.array([0.0, 0.2, 0.4, 1.0]),
    np.array([0.5, 0.5, 2.0, 5.0]),
    np.array([0.1, 0.1, 0.3, 0.7]),
]


def test_aggregates():
    # Sorted, the middle six of the twelve are 0.2, 0.3, 0.4, 0.5, 0.5, 0.7.
    assert statistics.interquartile_mean(OURS) == pytest.approx(2.6 / 6)
    # The tasks' means are 0.4, 2 and 0.3; cut off at 1, they are 0.4, 0.75 and 0.3.
    assert statistics.median(OURS) == pytest.approx(0.4)
    assert statistics.mean(OURS) == pytest.approx(0.9)
    assert statistics.optimality_gap(OURS) == pytest.approx(1 - 1.45 / 3)
    assert statistics.profile(OURS, np.array([0, 0.5, 5])).centre == pytest.approx(
        [11 / 12, 4 / 12, 0]
    )


def test_the_chance_of_beating_counts_a_tie_as_half():
    theirs = [np.array([0.2, 0.9]), np.array([0.0]), np.array([1.0, 2.0, 3.0])]
    # On the first task, 0.2 ties once, 0.4 wins once and 1.0 twice, out of eight pairs.
    assert statistics.probability_of_improvement(OURS, theirs).centre == pytest.approx(
        (3.5 / 8 + 1 + 0) / 3
    )


def test_a_task_with_more_runs_weighs_no_more():
    uneven = [np.zeros(6), np.ones(2)]
    assert statistics.interquartile_mean(uneven) == pytest.approx(0.5)
    assert statistics.mean(uneven) == 0.5
    even = np.random.default_rng(0).normal(size=(3, 5))
    assert statistics.interquartile_mean(list(even)) == pytest.approx(
        scipy.stats.trim_mean(even.ravel(), 0.25)
    )


def test_the_bootstrap_draws_within_tasks():
    assert statistics.estimate(statistics.mean, [np.zeros(3), np.ones(3)]) == (0.5, 0.5, 0.5)
    # Of ten fair coins, at most one is heads 1% of the time, and at most two 5%.
    found = statistics.estimate(statistics.mean, [np.arange(10) % 2, np.zeros(2)])
    assert found == pytest.approx((0.25, 0.1, 0.4))
    assert np.isnan(statistics.estimate(statistics.mean, [np.ones(3), np.ones(1)]).low)


def test_the_interquartile_mean_ignores_outliers():
    scores = np.array([-1e30, 0, 1, 2, 3, 4, 9, 1e30])
    centre, low, high = statistics.estimate(statistics.interquartile_mean, [scores])
    assert centre == 2.5 and low < centre < high


def test_the_intervals_agree_with_scipys():
    x, y = np.random.default_rng(1).uniform(size=(2, 20))
    cases = [
        (statistics.estimate(statistics.interquartile_mean, [x]), lambda a, _: trimmed(a)),
        (statistics.profile([x], np.array([0.5])), lambda a, _: np.mean(a > 0.5)),
        (statistics.probability_of_improvement([x], [y]), lambda a, b: np.mean(a[:, None] > b)),
    ]
    for found, statistic in cases:
        expected = scipy.stats.bootstrap(
            (x, y), statistic, n_resamples=2_000, method="percentile", rng=0
        ).confidence_interval
        # Two bootstraps of this size differ by about 0.01, and a profile moves in steps of 0.05.
        step = 0.051 if np.ndim(found.low) else 0.025
        assert np.ravel(found[1:]) == pytest.approx(expected, abs=step)


def trimmed(x):
    return np.sort(x)[len(x) // 4 : -(len(x) // 4)].mean()


def test_each_point_of_a_curve_gets_the_interval_that_it_would_alone():
    scores = np.random.default_rng(0).normal(size=(3, 5))
    together = statistics.estimate(statistics.interquartile_mean, [scores])
    alone = [statistics.estimate(statistics.interquartile_mean, [point]) for point in scores]
    np.testing.assert_allclose(np.transpose(together), alone)
