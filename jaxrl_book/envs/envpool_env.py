"""envpool's environments other than Atari: classic control, Box2D, MuJoCo and more."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.spaces import Codec


@contextlib.contextmanager
def quiet_spaces() -> Iterator[None]:
    """gymnasium warns about envpool's float64 bounds, which a user can do nothing about."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*precision lowered")
        yield


def make_pool(name: str, seeds: list[int], threads: int, render: bool, **options: Any) -> Any:
    import envpool

    if render:
        options["render_mode"] = "rgb_array"
    options |= {"num_envs": len(seeds), "num_threads": min(threads, len(seeds))}
    with quiet_spaces():
        pool = envpool.make_gymnasium(name, env_seed=seeds, **options)
        _ = pool.observation_space  # built on first use
    return pool


def step_pool(pool: Any, action: np.ndarray, ids: np.ndarray | None) -> Any:
    return pool.step(action) if ids is None else pool.step(action, ids.astype(np.int32))


class EnvpoolEnv(HostEnv):
    releases_interpreter = True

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
