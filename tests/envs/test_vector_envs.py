"""A user's `VectorEnv` gives the stream that its environments would, in every autoreset mode."""

import contextlib
import threading

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import jaxrl_book as jrl
from jaxrl_book.backend.devices import Devices
from jaxrl_book.envs import resolve
from jaxrl_book.runners.episodes import finished
from jaxrl_book.runners.host.actor_pool import ActorPool
from tests.agents.test_masks import Guarded
from tests.envs.playing import play
from tests.helpers import KEY, small


class Uneven(gym.Env):
    """Shows its count, and earns the action. Every episode has `length` steps."""

    observation_space = gym.spaces.Box(0, 9, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.float32([0]), {}

    def step(self, action):
        self.count += 1
        info = {"is_success": self.length > 2, "far": self.count}
        return np.float32([self.count]), float(action), False, self.count == self.length, info


def vector(mode):
    return SyncVectorEnv([lambda n=n: Uneven(n) for n in (1, 2, 5)], autoreset_mode=mode)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("algo", ["a2c_gae", "sarsa", "reinforce"])
def test_every_row_is_what_the_environment_did(algo, mode):
    agent, source = (
        small(algo),
        resolve.resolve(vector(mode), resolve.EnvOptions(info_keys=("far",))),
    )
    policy = jax.jit(lambda: agent.init(KEY, source.codec.spec).policy)()
    actor_pool = ActorPool(source, 3, 1, 0, threading.Event(), Devices())
    (collector,) = actor_pool.start(agent, policy, 7, 0, threading.Event())
    with contextlib.closing(collector.env):
        rounds = [collector.collect(jax.tree.leaves(policy)) for _ in range(3)]
    for t, tallies in rounds:
        count, valid = t.timestep.obs[..., 0], t.valid
        assert t.action.shape == (7, 3) and valid.sum(0).min() >= 1
        assert (np.diff(count, axis=0)[valid] == 1).all()
        assert (t.timestep.reward[1:] == t.action * valid).all()
        assert (t.timestep.last == (count == [1, 2, 5])).all()
        assert (t.timestep.first == (count == 0)).all()
        episodes = finished(tallies, 0)
        assert {e.length for e in episodes} == {1, 2, 5}
        assert all(e.info == {"is_success": e.length > 2, "far": e.length} for e in episodes)
    if algo == "sarsa":  # each trajectory goes on from the last
        assert (rounds[1][0].timestep.obs[0] == rounds[0][0].timestep.obs[-1]).all()


@pytest.mark.parametrize("place", ["info", "observation", "method"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_masks_come_through(mode, place):
    made = SyncVectorEnv([lambda: Guarded(place)] * 2, autoreset_mode=mode)
    assert play(resolve.resolve(made), 7, 2).reward[:, 0].tolist() == [0, 1, 1, 1] * 2


def test_a_vector_that_ignores_reset_mask_is_only_ever_reset_whole():
    env = resolve.resolve(gym.make_vec("CartPole-v1", 2)).make(2, np.random.SeedSequence(0))

    def step(active):
        """The first pole is let fall, and the second is balanced."""
        angle, spin = env.timestep.obs[1, 2:]
        return env.step(np.array([0, int(angle + spin > 0)]), np.array(active))

    with contextlib.closing(env):
        env.reset()
        for _ in range(20):
            step(~env.timestep.last)
        for _ in range(3):
            before, now = env.timestep, step([True, True])
            position, speed = before.obs[1, :2]
            assert now.obs[1, 0] == pytest.approx(position + 0.02 * speed, abs=1e-6)
            assert now.last.tolist() == [True, False] and now.reward.tolist() == [0, 1]
            assert not env.episode_over.any()
        while not env.timestep.last.all():
            env.step(np.zeros(2, int), ~env.timestep.last)
        assert step([True, True]).first.all()


def test_a_wrapper_is_not_paid_for_a_reset():
    paid = gym.wrappers.vector.TransformReward(vector(AutoresetMode.NEXT_STEP), lambda r: r + 1)
    rows = play(resolve.resolve(paid), 6, 3)
    assert (rows.reward == ~rows.first).all()


def test_a_run_on_a_vector_learns_logs_info_and_leaves_it_open():
    made = vector(AutoresetMode.SAME_STEP)
    agent = small("dqn", warmup_steps=50, learning_rate=0.02, gamma=0.0, train_every=3)
    run = jrl.fit(agent, made, steps=600, eval_episodes=4, info_keys=["far"])
    assert run.summary["evaluation"]["returns"] == [1, 2, 5, 1] and not made.closed
    assert run.summary["evaluation"]["info"] == {"is_success": 0.25, "far": 2.25}
    assert (run.episodes["far"] == run.episodes["length"]).all()
    assert (run.episodes["is_success"] == (run.episodes["length"] == 5)).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"num_envs": 2},
        {"actors": 2},
        {"eval_every": 9},
        {"max_episode_steps": 3},
        {"env_processes": 1},
    ],
)
def test_what_a_vector_cannot_do_is_refused(settings):
    with pytest.raises(jrl.InputError, match="VectorEnv"):
        jrl.fit("sarsa", vector(AutoresetMode.NEXT_STEP), **settings)
