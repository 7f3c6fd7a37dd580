"""Any gymnasium environment, stepped one after another in the calling thread."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError, from_the_environment


class GymnasiumEnv(HostEnv):
    @from_the_environment
    def __init__(self, make: Callable[[], Any], codec: Codec, seeds: list[int]) -> None:
        self.streams, self.codec, self._seeds = len(seeds), codec, seeds
        self._envs = [make() for _ in seeds]
        if len({id(env.unwrapped) for env in self._envs}) < len(seeds):
            raise InputError("the environment factory must make a new environment on each call")
        self._ended = [False] * len(seeds)

    @from_the_environment
    def reset(self) -> TimeStep:
        seeded = zip(self._envs, self._seeds, strict=True)
        observations = [env.reset(seed=seed)[0] for env, seed in seeded]
        self.timestep = TimeStep.start(self.codec.encode_each(observations))
        return self.timestep

    @from_the_environment
    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> TimeStep:
        observations, rewards = [], np.zeros(len(action), np.float32)
        flags = np.zeros((4, len(action)), bool)  # first, terminated, truncated, either
        decoded = self.codec.decode(action)
        for row, stream in enumerate(range(self.streams) if ids is None else ids):
            env = self._envs[stream]
            if self._ended[stream]:
                obs, _ = env.reset()
                flags[0, row] = True
                self._ended[stream] = False
            else:
                obs, reward, terminated, truncated, _ = env.step(decoded[row])
                rewards[row : row + 1] = reward  # a slice also takes an array of one number
                if terminated or truncated:
                    flags[1:, row] = terminated, truncated, True
                    self._ended[stream] = True
            observations.append(obs)
        self.mark_over(flags[3], ids)
        return TimeStep(self.codec.encode_each(observations), rewards, flags[0], flags[1], flags[2])

    @from_the_environment
    def render(self) -> np.ndarray:
        if self._envs[0].render_mode != "rgb_array":
            raise InputError("a video needs an environment with render_mode='rgb_array'")
        return np.array(self._envs[0].render())

    @from_the_environment
    def close(self) -> None:
        for env in self._envs:
            env.close()
