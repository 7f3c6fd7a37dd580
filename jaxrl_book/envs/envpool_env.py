"""envpool's environments other than Atari: classic control, Box2D, MuJoCo and more."""

from typing import Any

import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.spaces import Codec


def make_pool(name: str, seeds: list[int], threads: int, render: bool, **options: Any) -> Any:
    import envpool

    if render:
        options["render_mode"] = "rgb_array"
    return envpool.make_gymnasium(
        name, num_envs=len(seeds), env_seed=seeds, num_threads=min(threads, len(seeds)), **options
    )


def step_pool(pool: Any, action: np.ndarray, ids: np.ndarray | None) -> Any:
    return pool.step(action) if ids is None else pool.step(action, ids.astype(np.int32))


class EnvpoolEnv(HostEnv):
    def __init__(self, pool: Any, codec: Codec) -> None:
        self.streams, self.codec, self._pool = len(pool), codec, pool

    def reset(self) -> TimeStep:
        self.timestep = TimeStep.start(self.codec.encode(self._pool.reset()[0]))
        return self.timestep

    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> TimeStep:
        first = self.timestep.last if ids is None else self.timestep.last[ids]
        obs, reward, terminated, truncated, _ = step_pool(
            self._pool, self.codec.decode(action), ids
        )
        self.mark_over(terminated | truncated, ids)
        return TimeStep(
            self.codec.encode(obs), reward.astype(np.float32), first, terminated, truncated
        )

    def render(self) -> np.ndarray:
        return np.array(self._pool.render()[0])

    def close(self) -> None:
        self._pool.close()
