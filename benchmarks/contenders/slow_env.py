"""A slow Python environment with short episodes, and the most that processes could make of it."""

import functools
import time
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.contenders import Turn
from jaxrl_book.envs.workers import Workers

MEAN_LENGTH, STEPS = 6, 512


class SlowEnv(gym.Env):
    """A step "computes" a fixed sum, for about 2 ms, or "sleeps" for 5 ms. A reset is free."""

    observation_space, action_space = gym.spaces.Box(0, 1, (4,)), gym.spaces.Discrete(2)

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return np.zeros(4, np.float32), {}

    def step(self, action: Any) -> Any:
        if self._kind == "sleeps":
            time.sleep(0.005)
        else:
            sum(number * number for number in range(50_000))
        has_ended = self.np_random.random() < 1 / MEAN_LENGTH
        return np.zeros(4, np.float32), float(action), has_ended, False, {}

    def run(self, steps: int) -> None:
        for _ in range(steps):
            self.step(0)


def alone(kind: str, processes: int) -> Turn:
    """With no agent, and no process waiting for another between steps."""
    workers = Workers([functools.partial(SlowEnv, kind)] * processes)

    def turn() -> tuple[int, int]:
        workers.call("run", [(STEPS // processes,)] * processes)
        return STEPS, 0

    return turn
