"""Any gymnasium environment, stepped one after another in the calling thread."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError


class GymnasiumEnv(HostEnv):
    def __init__(self, make: Callable[[], Any], codec: Codec, seeds: list[int]) -> None:
        self.streams, self.codec, self._seeds = len(seeds), codec, seeds
        self._envs = [make() for _ in seeds]
        if len({id(env.unwrapped) for env in self._envs}) < len(seeds):
            raise InputError("the environment factory must make a new environment on each call")
        self._ended = [False] * len(seeds)

    def reset(self) -> TimeStep:
        seeded = zip(self._envs, self._seeds, strict=True)
        observations = [env.reset(seed=seed)[0] for env, seed in seeded]
        self.timestep = TimeStep.start(self.codec.encode_each(observations))
        return self.timestep

    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> TimeStep:
        rows = []
        streams = range(self.streams) if ids is None else ids
        for stream, decoded in zip(streams, self.codec.decode(action), strict=True):
            if self._ended[stream]:
                rows.append((self._envs[stream].reset()[0], 0.0, True, False, False))
                self._ended[stream] = False
            else:
                obs, reward, terminated, truncated, _ = self._envs[stream].step(decoded)
                rows.append((obs, reward, False, terminated, truncated))
                self._ended[stream] = terminated or truncated
        observations, rewards, *flags = zip(*rows, strict=True)
        timestep = TimeStep(
            self.codec.encode_each(list(observations)),
            np.array(rewards, np.float32).reshape(len(rows)),
            *np.array(flags, bool),
        )
        self.mark_over(timestep.last, ids)
        return timestep

    def render(self) -> np.ndarray:
        if self._envs[0].render_mode != "rgb_array":
            raise InputError("a video needs an environment with render_mode='rgb_array'")
        return np.array(self._envs[0].render())

    def close(self) -> None:
        for env in self._envs:
            env.close()
