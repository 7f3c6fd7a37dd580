"""The tasks that judge the defaults, and their top scores."""

import contextlib

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.defaults import playing, results
from benchmarks.defaults.tasks import HELD_OUT, TASKS, TUNING
from jaxrl_book.core.spec import Discrete
from jaxrl_book.envs.resolve import resolve


def test_a_third_is_held_out_with_as_many_of_each_kind_of_action():
    assert len(TASKS) == len(TUNING) + len(HELD_OUT) == 3 * len(HELD_OUT) == 24
    assert sorted(task.actions for task in HELD_OUT) == ["continuous"] * 4 + ["discrete"] * 4


def test_every_top_score_is_above_random_play():
    assert all(scale.high > scale.low for scale in map(results.scale, TASKS.values()))


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_task_has_the_actions_that_the_table_says(task):
    is_discrete = isinstance(resolve(task.env).codec.spec.action, Discrete)
    assert is_discrete == (task.actions == "discrete")


@pytest.mark.parametrize("name", ["StockOrdering", "HeatedTank", "BatteryDispatch"])
def test_a_controller_beats_random_play_by_what_was_saved(name):
    measured, scale = (
        playing.baselines(TASKS[name]._replace(episodes=200)),
        results.scale(TASKS[name]),
    )
    assert scale(measured["random"]) == pytest.approx(0, abs=0.1)
    assert scale(measured["controller"]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("name", "in_gymnasium", "limit"),
    [
        ("CliffWalking-v1", "CliffWalking-v1", 100),
        ("FrozenLake-v1", "FrozenLake-v1", 100),
        ("Taxi-v3", "Taxi-v4", 30),  # no best route is longer
    ],
)
def test_a_table_tasks_top_score_is_its_optimum(name, in_gymnasium, limit):
    env = gym.make(in_gymnasium).unwrapped
    values = np.zeros(len(env.P))

    def expected(outcomes):
        return sum(p * (reward + (0 if ends else values[to])) for p, to, reward, ends in outcomes)

    for _ in range(limit):
        values = np.array(
            [max(map(expected, env.P[state].values())) for state in range(len(env.P))]
        )
    # Every start that the task really has. They are equally likely, and each is shown one-hot.
    with contextlib.closing(resolve(name).make(200, np.random.SeedSequence(0))) as real:
        starts = np.unique([real.reset().obs.argmax(1) for _ in range(40)])
    assert values[starts].mean() == pytest.approx(TASKS[name].top, rel=1e-3)
