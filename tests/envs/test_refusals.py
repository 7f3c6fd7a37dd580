"""What an environment or a factory gets wrong is named."""

import contextlib

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import jaxrl_book as jrl
from tests.envs.playing import play, resolved
from tests.tiny_envs import Counting

SOUND = {"obs": np.zeros(1), "reward": 1.0, "terminated": False, "truncated": False, "info": {}}


class Faulty(Counting):
    """From step `since` on, `step` returns the `wrong` values."""

    def __init__(self, since=1, **wrong):
        super().__init__()
        self.since, self.wrong = since, wrong

    def step(self, action):
        self.steps += 1
        return tuple((SOUND | (self.wrong if self.steps >= self.since else {})).values())


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"obs": np.zeros(2)}, r"obs .*shape.*\(1,\)"),
        ({"obs": None}, "obs .*shape"),
        ({"obs": ["left"]}, "obs must be numbers.*left"),
        ({"obs": (np.zeros(1), {})}, "obs .*shape"),
        ({"reward": None}, "reward from step must be one number, not None"),
        ({"reward": [1, 2]}, r"reward from step must be one number, not \[1, 2\]"),
        ({"reward": {"red": 1}}, "reward from step must be one number"),
        ({"reward": "1"}, "reward from step must be one number"),
        ({"terminated": np.zeros(2, bool)}, "terminated from step must be true or false"),
        ({"terminated": 0.5}, "terminated from step must be true or false"),
        ({"truncated": {}}, "truncated from step must be true or false"),
        ({"info": None}, "info from step must be a dictionary"),
    ],
)
def test_a_wrong_value_from_step_is_named_before_the_run_or_when_it_comes(wrong, named):
    with pytest.raises(jrl.InputError, match=named):
        jrl.env_spec(lambda: Faulty(**wrong))
    with pytest.raises(jrl.InputError, match=named):
        play(resolved(lambda: Faulty(3, **wrong)), 3)


def test_numbers_may_come_in_any_wrapping():
    odd = Faulty(obs=[[1]], reward=np.array([2]), terminated=0, truncated=jnp.array(True))
    rows = play(resolved(lambda: odd), 1)
    assert (rows.obs[1], rows.reward[1], rows.terminated[1], rows.truncated[1]) == (1, 2, 0, 1)


@pytest.mark.parametrize(
    ("obs", "named"),
    [
        (np.zeros(6), "obs must be a dictionary"),
        ({"arm": ()}, r"obs\['arm'\] has no 0"),
        ({"arm": [np.zeros((3, 2))]}, r"obs\['arm'\]\[0\] has shape \(3, 2\)"),
    ],
)
def test_a_wrong_entry_is_named(obs, named):
    class Nested(Faulty):
        observation_space = spaces.Dict(arm=spaces.Tuple([spaces.Box(0, 1, (2, 3))]))

        def reset(self, **_):
            return obs, {}

    with pytest.raises(jrl.InputError, match=named):
        jrl.env_spec(Nested)


class ParallelEnv:
    """PettingZoo's, as far as anything here looks."""

    possible_agents = ("red", "blue")
    reset = step = print


class Spaceless(gym.Env):
    pass


class InJax(jrl.JaxEnv):
    observation_space, action_space = Counting.observation_space, Counting.action_space

    def __init__(self, **wrong):
        self.wrong = wrong

    def reset(self, key):
        return 0, jnp.zeros(1), {}

    def step(self, state, action, key):
        return state, *(SOUND | self.wrong).values()


@pytest.mark.parametrize(
    ("env", "named"),
    [
        (ParallelEnv, "returned a PettingZoo environment"),
        (ParallelEnv(), "is a PettingZoo environment"),
        (lambda: None, "returned a NoneType.*must return the environment"),
        (lambda: lambda: Counting(), "returned a function"),
        (Spaceless, "Spaceless has no observation_space"),
        (InJax, "Pass an environment in JAX itself"),
        (InJax(reward=jnp.zeros(2)), r"reward must be one number, not shape \(2,\)"),
        (InJax(truncated=None), "truncated must be one number, not None"),
        (InJax(info=()), "info from InJax.step must be a dictionary"),
        (InJax(obs=jnp.zeros(3)), r"obs has shape \(3,\), but its space says \(1,\)"),
        (lambda: wrappers.vector.DictInfoToList(SyncVectorEnv([Counting])), "info.* dictionary"),
    ],
)
def test_what_is_no_sound_environment_is_named(env, named):
    with pytest.raises(jrl.InputError, match=named):
        jrl.fit("sarsa", env)


def test_a_vectors_wrong_rewards_are_named():
    summed = wrappers.vector.TransformReward(SyncVectorEnv([Counting] * 2), np.sum)
    with pytest.raises(jrl.InputError, match=r"reward .* for each of 2 environments"):
        play(resolved(summed), 1, 2)


def test_a_render_that_gives_no_image_is_named():
    class Blank(Counting):
        render_mode = "rgb_array"

        def render(self):
            pass

    env = resolved(Blank).make_seeded([0])
    with contextlib.closing(env), pytest.raises(jrl.InputError, match=r"an image.*not None"):
        env.render()


class OwnNormalizer(wrappers.NormalizeObservation):
    pass


@pytest.mark.parametrize(
    ("env", "flag"),
    [
        (lambda: wrappers.TimeLimit(OwnNormalizer(Counting()), 9), "--normalize-obs"),
        (lambda: wrappers.NormalizeReward(Counting()), "--normalize-rewards"),
        (lambda: wrappers.vector.NormalizeObservation(SyncVectorEnv([Counting])), "-obs"),
        (lambda: wrappers.vector.NormalizeReward(SyncVectorEnv([Counting])), "-rewards"),
        (
            lambda: SyncVectorEnv([Counting, lambda: wrappers.NormalizeReward(Counting())]),
            "-rewards",
        ),
        pytest.param(
            lambda: AsyncVectorEnv(
                [lambda: wrappers.NormalizeObservation(Counting())], context="spawn"
            ),
            "-obs",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_wrappers_with_running_statistics_are_refused_with_what_to_use(env, flag):
    with pytest.raises(jrl.InputError, match=f"Remove it, and give .*{flag}"):
        jrl.fit("sarsa", env)


def test_frozen_statistics_are_a_fixed_transformation():
    def frozen():
        env = wrappers.NormalizeObservation(Counting())
        env.update_running_mean, env.obs_rms.mean = False, np.float32([1])
        return env

    for env in (frozen, SyncVectorEnv([frozen])):
        assert play(resolved(env), 3).obs.ravel().tolist() == pytest.approx([-1, 0, 1, 2])
