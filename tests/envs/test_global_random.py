"""An environment that draws from the global generators repeats, and leaves the caller's alone."""

import contextlib
import random

import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

import jaxrl_book as jrl
from tests.envs.playing import play, resolved
from tests.helpers import small
from tests.tiny_envs import Lottery


@pytest.fixture(autouse=True)
def the_callers_draws_are_not_disturbed():
    def begin():
        np.random.seed(5)
        random.seed(5)
        np.random.normal()  # which keeps a second one for next time

    def draws():
        return np.random.normal(), np.random.random(), random.random()

    begin()
    expected = draws()
    begin()
    yield
    assert draws() == expected


def late():
    """It draws nothing that inspecting it would show."""
    return Lottery(since=2)


@pytest.mark.parametrize("env", [Lottery, late, lambda: SyncVectorEnv([Lottery] * 2)])
def test_a_seed_gives_the_same_rewards(env):
    one, same, other = (play(resolved(env), 6, 2, seed=seed).reward for seed in (1, 1, 2))
    assert (one == same).all() and (one[2] != other[2]).all() and one[2, 0] != one[2, 1]


@pytest.mark.slow
def test_subprocesses_give_the_same_rewards():
    here, apart = (play(resolved(Lottery, env_processes=n), 6, 3).reward for n in (0, 2))
    assert (here == apart).all()
    one, same = (play(resolved(late, env_processes=1), 6, 3).reward for _ in range(2))
    assert (one == same).all()


def test_actors_in_lockstep_draw_the_same_in_whichever_order_they_step():
    def rewards(order):
        source = resolved(Lottery, lockstep=True)
        envs = [source.make(1, np.random.SeedSequence(seed), actors=2) for seed in range(2)]
        with contextlib.closing(envs[1]), contextlib.closing(envs[0]):
            for env in envs:
                env.reset()
            return {i: envs[i].step(np.zeros(1, int)).reward[0] for i in order}

    assert rewards([0, 1]) == rewards([1, 0])


def test_a_run_repeats_whether_or_not_it_stops_to_evaluate():
    agent, options = small("a2c_gae", rollout_length=4), {"steps": 48, "num_envs": 2}
    plain = jrl.fit(agent, late, eval_episodes=2, **options)
    watched = jrl.fit(agent, late, eval_episodes=2, eval_every=16, **options)
    returns = plain.episodes["return"].tolist()
    assert returns == watched.episodes["return"].tolist() and len(set(returns)) == len(returns)
    assert plain.evaluate(2) == plain.summary["evaluation"]["returns"] != plain.evaluate(2, seed=1)
