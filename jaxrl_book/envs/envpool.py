"""envpool's environments other than Atari: classic control, Box2D, MuJoCo and more."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs import infos
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.obs_options import EnvInfo
from jaxrl_book.envs.spaces import Codec, describe
from jaxrl_book.errors import InputError, unknown

_MASKS = (infos.MASK, "legal_action_mask")


def inspect_env(task: str, options: dict[str, Any], info_keys: tuple[str, ...]) -> EnvInfo:
    import envpool

    try:
        spec = envpool.make_spec(task, **options)
    except (TypeError, ValueError, AssertionError, ImportError, OSError) as error:
        raise InputError(f"envpool cannot make {task}: {error}") from error
    outputs = spec.state_array_spec
    if spec.config.max_num_players > 1:
        raise InputError(f"{task} is for several players, which is not supported")
    if len(outputs["reward"].shape) > 1:
        raise InputError(f"{task} gives several rewards on each step, and agents need one")
    if getattr(spec.config, "auto_reset", False):
        raise InputError(f"{task} resets in the same step; use the task that does not auto-reset")
    info = {
        name.removeprefix("info:"): x for name, x in outputs.items() if name.startswith("info:")
    }
    for name in info_keys:
        if name not in (*info, "elapsed_step"):
            raise unknown(f"entry of {task}'s info", name, info)
    with quiet_spaces():
        observation = describe(spec.gymnasium_observation_space, "observation")
        action = describe(spec.gymnasium_action_space, "action")
    shapes = [tuple(n for n in info[name].shape if n > 0) for name in _MASKS if name in info]
    masks = {"info": shapes[0]} if shapes else {}
    limit = spec.config.max_episode_steps
    return EnvInfo(observation, action, limit if limit < 2**31 - 1 else None, task, masks)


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

    def __init__(self, pool: Any, codec: Codec, info_keys: tuple[str, ...]) -> None:
        self.streams, self.codec, self._pool, self._info_keys = len(pool), codec, pool, info_keys

    def reset(self) -> TimeStep:
        obs, info = self._pool.reset()
        return self.show(TimeStep.start(self.codec.encode(obs), self._mask(obs, info)))

    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> TimeStep:
        first = self.timestep.last if ids is None else self.timestep.last[ids]
        obs, reward, *ends, info = step_pool(self._pool, self.codec.decode(action), ids)
        self.mark_over(over := ends[0] | ends[1], ids)
        names, self.numbers = infos.logged_names(self._info_keys), {}
        for row in over.nonzero()[0]:
            own = infos.numbers_in(infos.row_of(info, row, names), self._info_keys)
            self.numbers[row if ids is None else ids[row]] = own
        reward, mask = reward.astype(np.float32), self._mask(obs, info)
        return TimeStep(self.codec.encode(obs), reward, first, ends[0], ends[1], mask)

    def _mask(self, obs: Any, info: dict[str, Any]) -> Any:
        if self.codec.masks == "info":
            return self.codec.mask_in({infos.MASK: next(info[n] for n in _MASKS if n in info)})
        return self.codec.masks and self.codec.mask_in(obs)

    def render(self) -> np.ndarray:
        return np.array(self._pool.render()[0])

    def close(self) -> None:
        self._pool.close()
