"""Names, wrappers and habits that people's own environments come with."""

import sys

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import jaxrl_book as jrl
from jaxrl_book.envs import envpool, resolve
from jaxrl_book.envs.obs_options import in_words
from tests.envs.playing import play, resolved
from tests.helpers import KEY, small
from tests.tiny_envs import Counting, Strict


def showing(space, **options):
    return resolved(lambda: Strict(space, spaces.Discrete(2), []), **options).codec


@pytest.mark.parametrize("name", ["Maze-v0", "CartPole-v1", "Pong-v5", "Catch-bsuite"])
def test_the_users_registration_wins(name, monkeypatch):
    monkeypatch.setitem(gym.registry, name, gym.envs.registration.EnvSpec(name, Counting))
    assert resolved(name).identity == "Counting"


@pytest.mark.parametrize(
    ("name", "kwargs", "backend"),
    [
        ("Blackjack-v1", None, "envpool"),
        ("Tetris-v0", None, "envpool"),
        ("Acrobot", None, "gymnasium"),
        ("FrozenLake-v1", {"is_slippery": False}, "gymnasium"),
        ("CartPole-v1", {"sutton_barto_reward": True}, "gymnasium"),
    ],
)
def test_a_name_goes_to_a_backend_that_takes_it(name, kwargs, backend):
    source = resolved(name, env_kwargs=kwargs)
    assert source.backend == backend and not source.codec.frames


def test_what_is_not_installed_is_named(monkeypatch):
    import envpool

    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(jrl.InputError, match=r"gymnasium\[box2d\]"):
        resolved("LunarLander-v3", env_kwargs={"continuous": True})

    def without_qt(task):
        raise ImportError("apt install qtbase5-dev")

    monkeypatch.setattr(envpool, "make_spec", without_qt)
    with pytest.raises(jrl.InputError, match="qtbase5-dev"):
        jrl.env_spec("BigfishEasy-v0")


@pytest.mark.parametrize(
    ("auto_reset", "shape", "named"),
    [(True, [-1], "same step"), (False, [-1, 3], "several rewards")],
)
def test_envpool_tasks_of_another_kind_are_refused(auto_reset, shape, named, monkeypatch):
    """envpool has such tasks from 1.2.9, which needs Python 3.12."""
    from types import SimpleNamespace as Some

    config = Some(max_num_players=1, auto_reset=auto_reset)
    spec = Some(config=config, state_array_spec={"reward": Some(shape=shape)})
    monkeypatch.setattr("envpool.make_spec", lambda task: spec)
    with pytest.raises(jrl.InputError, match=named):
        envpool.inspect_env("Some-v0", resolve.EnvOptions())


@pytest.mark.parametrize("limit", [5, 250])
def test_a_time_limit_replaces_the_factorys_own(limit):
    source = resolved(lambda: gym.make("MountainCar-v0"), max_episode_steps=limit)
    assert source.codec.time_limit == play(source, limit).last.argmax() == limit


def test_a_stack_of_channel_first_frames_keeps_its_pixels_together():
    codec = showing(space := spaces.Box(0, 255, (2, 3, 48, 48), np.uint8))
    assert (codec.encode_each([obs := space.sample()])[0, 5, 7] == obs[..., 5, 7].ravel()).all()
    assert "an image of 48 x 48 x 6" in in_words(codec)[0]


def test_the_reading_can_be_overridden():
    board = spaces.Box(0, 1, (3, 4, 5))
    assert showing(board, obs_axes="hwc").spec.observation.layout == "channels_last"
    both = showing(spaces.Dict(a=board, b=board), obs_axes="b=flat").spec
    assert [part.shape for part in both.parts] == [(3, 4, 5), (60,)]
    for wrong, named in (("HW", "fits no Box"), ("XYZ", "letters such as"), ("c=HWC", "fits no")):
        with pytest.raises(jrl.InputError, match=named):
            showing(board, obs_axes=wrong)


@pytest.mark.parametrize(
    ("dtype", "high"), [("uint8", 1), ("uint8", 255), ("int64", 9), ("float32", 255)]
)
def test_an_image_is_scaled_by_its_own_bounds(dtype, high):
    agent, floats = small("dqn"), showing(spaces.Box(0, 1, (4, 4, 2)))
    codec = showing(spaces.Box(0, high, (4, 4, 2), dtype))
    board = np.arange(32).reshape(4, 4, 2) % 2

    def values(codec, obs):
        return jax.jit(lambda x: agent.action_values(agent.init(KEY, codec.spec).policy, x))(
            codec.encode_each([obs])
        )

    np.testing.assert_allclose(values(codec, board * high), values(floats, board), atol=1e-5)


def test_a_saved_run_keeps_its_reading():
    space = spaces.Box(0, 1, (2, 3, 48, 48), np.uint8)
    saved = showing(space, obs_axes="SHWC")
    saved.observation["scale"] = None
    part = showing(space, saved=saved).spec.observation
    assert (part.shape, part.scale) == ((3, 48, 96), None)


def test_hardware_that_allows_one_instance():
    class Robot(Counting):
        is_open = False

        def __init__(self):
            super().__init__()
            assert not Robot.is_open, "busy"
            Robot.is_open = True

        def close(self):
            Robot.is_open = False

    run = jrl.fit(small("sarsa"), Robot, steps=30, num_envs=1, eval_episodes=3)
    assert run.summary["evaluation"]["returns"] == run.evaluate(3) == [3, 3, 3]
    with pytest.raises(jrl.InputError, match=r"second environment.*busy"):
        jrl.fit(small("sarsa"), Robot, num_envs=1, eval_every=10)
    assert not Robot.is_open


class NoSeed(Counting):
    def reset(self):
        return np.zeros(1)


class NoInfo(Counting):
    def reset(self, **_):
        return np.zeros(1)


class FourValues(Counting):
    def step(self, action):
        return np.zeros(1), 0.0, False, {}


class NotGymnasium:
    reset = step = print


@pytest.mark.parametrize("cls", [NoSeed, NoInfo, FourValues, NotGymnasium])
@pytest.mark.parametrize("is_registered", [False, True])
def test_the_old_gym_api_is_refused_with_what_to_change(cls, is_registered, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Old-v0", cls, max_episode_steps=9)
    monkeypatch.setitem(gym.registry, "Old-v0", spec)
    with pytest.raises(jrl.InputError, match="terminated, truncated, info"):
        jrl.fit("ppo", "Old-v0" if is_registered else cls)


def test_info_that_never_comes_is_named(capsys):
    jrl.fit(small("sarsa"), Counting, steps=30, num_envs=1, info_keys="cost", eval_episodes=0)
    assert "No episode ended with 'cost'" in capsys.readouterr().err
    with pytest.raises(jrl.InputError, match="has its own 'return'"):
        jrl.fit("ppo", Counting, info_keys=["return"])
    with pytest.raises(jrl.InputError, match="Did you mean 'reward_ctrl'"):
        jrl.fit("ppo", "HalfCheetah-v4", info_keys=["reward_ctl"])


@pytest.mark.parametrize("backend", ["envpool", "gymnasium"])
def test_ataris_full_action_set(backend):
    env = resolved("Pong", backend=backend, full_action_set=True).make(1, np.random.SeedSequence(0))
    env.reset()
    assert env.codec.spec.action.count == 18 and not env.step(np.int32([17])).last.any()
    env.close()
