"""An environment that draws from the global generators repeats, and leaves the caller's alone."""

import contextlib
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

import jaxrl_book as jrl
from jaxrl_book.envs.gymnasium import global_random
from jaxrl_book.envs.gymnasium.factories import layers_of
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
@pytest.mark.parametrize("env", [Lottery, late])
def test_subprocesses_give_the_same_rewards(env):
    here, apart = (play(resolved(env, env_processes=n), 6, 3).reward for n in (0, 2))
    assert (here == apart).all()


@pytest.mark.parametrize("env", [Lottery, late])
def test_a_copys_draws_do_not_depend_on_the_others(env):
    def last_reward(seeds):
        with contextlib.closing(resolved(env).make_seeded(seeds)) as copies:
            copies.reset()
            return [copies.step(np.zeros(len(seeds), int)) for _ in range(2)][-1].reward[-1]

    assert last_reward([7]) == last_reward([3, 7]) != 0


def test_generators_are_swapped_only_for_what_may_use_them():
    wrapper = type("Noisy", (gym.Wrapper,), {"__module__": "tests.envs.playing"})
    with gym.make("CartPole-v1") as plain:
        assert global_random.suspected(layers_of(plain)) == set()
        assert global_random.suspected(layers_of(wrapper(plain))) == {"numpy"}
    assert global_random.suspected([late()]) == {"numpy", "python"}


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
