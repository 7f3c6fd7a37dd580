"""Environments small enough to have known values. Importing this registers the gymnasium ones."""

import builtins
import random
import time
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counting(gym.Env):
    """Shows 0, 1, 2, 3 with a reward of 1 per step, then ends. `fault` strikes on step `at`."""

    observation_space = spaces.Box(0, 3, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, fault=None, at=0, continuous=False):
        if continuous:
            self.action_space = spaces.Box(0, 10, (1,))
        self.fault, self.at, self.steps = fault, at, 0

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.count < 3, "stepped after the end"
        self.count, self.steps = self.count + 1, self.steps + 1
        fault = self.fault if self.steps == self.at else None
        if fault == "exception":
            raise RuntimeError("the simulator caught fire")
        if fault in ("BrokenPipeError", "FileNotFoundError", "SystemExit"):
            raise getattr(builtins, fault)(0)
        if fault == "hang":
            print("hanging", flush=True)
            time.sleep(600)
        obs = np.float32([np.nan if fault == "observation" else self.count])
        return obs, np.inf if fault == "reward" else 1.0, self.count == 3, False, {}


class Lottery(Counting):
    """From step `since` of each episode, it pays what the global random generators give."""

    def __init__(self, since=1):
        super().__init__()
        self.since = since

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, np.random.normal() + random.random() if self.count >= self.since else 0, *rest


class Bandit(gym.Env):
    """One step, on which action 1 earns 1 and action 0 nothing."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 4}
    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode, self.shade = render_mode, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.shade = 255
        return np.zeros(1, np.float32), float(action), True, False, {}

    def render(self):
        return np.full((16, 16, 3), self.shade, np.uint8)


class Strict(gym.Env):
    """Random observations from any space. Refuses an action that is not in its space."""

    def __init__(self, observation_space, action_space, received):
        self.observation_space, self.action_space = observation_space, action_space
        self.received = received

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.received.append(action)
        self.count += 1
        return self.observation_space.sample(), 1.0, False, self.count == 5, {}


def gymnax_counting():
    """`Counting` for gymnax."""
    import jax.numpy as jnp
    from gymnax.environments import environment
    from gymnax.environments import spaces as gymnax_spaces

    class GymnaxCounting(environment.Environment):
        @property
        def default_params(self):
            return environment.EnvParams(max_steps_in_episode=10)

        def reset_env(self, key, params):
            return jnp.zeros(1), environment.EnvState(time=0)

        def step_env(self, key, state, action, params):
            time = state.time + 1
            return jnp.float32(time)[None], environment.EnvState(time=time), 1.0, time == 3, {}

        def observation_space(self, params):
            return gymnax_spaces.Box(0, 3, (1,))

        def action_space(self, params):
            return gymnax_spaces.Discrete(2)

    return GymnaxCounting()


gym.register("Counting-v0", Counting, disable_env_checker=True)
gym.register("Bandit-v0", Bandit, max_episode_steps=2)
