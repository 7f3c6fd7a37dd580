"""envpool's environments other than Atari: classic control, Box2D, MuJoCo and more."""

import contextlib
import functools
import math
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs import infos
from jaxrl_book.envs.host import HostEnv, merge
from jaxrl_book.envs.obs_options import EnvInfo
from jaxrl_book.envs.options import EnvOptions
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.envs.workers import Workers
from jaxrl_book.errors import InputError, TrainingError, unknown

_MASKS = (infos.MASK, "legal_action_mask")
_NO_LIMIT = 2**31 - 1
# The ports of jumanji whose time limit cannot be raised. Most of them call it a termination.
_FIXED_LIMIT = re.compile(
    r"(Jumanji/)?(Cleaner|Connector|LevelBasedForaging|MMST|Maze|PacMan|RobotWarehouse|"
    r"RubiksCube(-partly-scrambled)?|SearchAndRescue|SlidingTilePuzzle|Snake|Sokoban|Tetris)-v\d"
)


def inspect_env(task: str, options: EnvOptions) -> EnvInfo:
    spec = _spec(task, **arguments(task, options))
    outputs, config = spec.state_array_spec, spec.config
    if config.max_num_players > 1:
        raise InputError(f"{task} is for several players, which is not supported")
    if len(outputs["reward"].shape) > 1:
        raise InputError(f"{task} gives several rewards on each step, and agents need one")
    if getattr(config, "auto_reset", False):
        raise InputError(f"{task} resets in the same step; use the task that does not auto-reset")
    info = {
        name.removeprefix("info:"): x for name, x in outputs.items() if name.startswith("info:")
    }
    for name in options.info_keys:
        if name not in (*info, "elapsed_step"):
            raise unknown(f"entry of {task}'s info", name, info)
    limit = asked_limit(options) or config.max_episode_steps
    with quiet_spaces():
        spaces = spec.gymnasium_observation_space, spec.gymnasium_action_space
    codec = Codec.of(*spaces, limit if limit < _NO_LIMIT else None)
    shapes = [[n for n in info[name].shape if n > 0] for name in _MASKS if name in info]
    return EnvInfo(codec, task, {"info": np.ones(shapes[0])} if shapes else {})


def asked_limit(options: EnvOptions) -> int | None:
    return options.max_episode_steps or (options.env_kwargs or {}).get("max_episode_steps")


def arguments(task: str, options: EnvOptions) -> dict[str, Any]:
    """What to make the task with, so that no limit of its own comes before the one asked for."""
    kwargs = dict(options.env_kwargs or {})
    if not (limit := asked_limit(options)):
        return kwargs
    kwargs.pop("max_episode_steps", None)
    own = _spec(task, **kwargs).config
    if own.max_episode_steps == _NO_LIMIT:  # given one, Catch calls its true ending a truncation
        return kwargs
    if _FIXED_LIMIT.fullmatch(task) and limit > own.max_episode_steps and options.saved is None:
        raise InputError(
            f"envpool's {task} always stops after {own.max_episode_steps} steps; for a longer "
            f"limit, use jumanji/{task.removeprefix('Jumanji/')}"
        )
    if hasattr(own, "policy_frequency"):  # the highway tasks, which stop after so many seconds
        kwargs.setdefault("duration", math.ceil(limit / own.policy_frequency))
    return kwargs | {"max_episode_steps": limit}


def _spec(task: str, **kwargs: Any) -> Any:
    import envpool

    try:
        return envpool.make_spec(task, **kwargs)
    except (TypeError, ValueError, AssertionError, ImportError, OSError) as error:
        raise InputError(f"envpool cannot make {task}: {error}") from error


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


def require_rendering(task: str, kwargs: dict[str, Any]) -> None:
    """Try it in another process first: with no OpenGL, MuJoCo ends the one that it is in."""
    import envpool

    make = functools.partial(envpool.make_gymnasium, task, render_mode="rgb_array", **kwargs)
    try:
        with contextlib.closing(Workers([make])) as trial:
            trial.call("reset")
            trial.call("render")
    except TrainingError as error:
        raise InputError(
            f"{task} cannot be drawn here ({error}). MuJoCo needs OpenGL: install Mesa's EGL "
            f"(libegl1 on Debian), or record on a machine with a display."
        ) from error


def step_pool(pool: Any, action: np.ndarray, ids: np.ndarray | None) -> Any:
    return pool.step(action) if ids is None else pool.step(action, ids.astype(np.int32))


class EnvpoolEnv(HostEnv):
    """Many tasks ignore `max_episode_steps`, so a limit that was asked for is also kept here."""

    releases_interpreter = True

    def __init__(self, task: str, pool: Any, codec: Codec, options: EnvOptions) -> None:
        self.streams, self.codec, self._pool = len(pool), codec, pool
        self._info_keys, self._limit = options.info_keys, asked_limit(options)
        self._is_cut = np.zeros(self.streams, bool)  # truncated by us, so the pool will not reset
        is_fixed = _FIXED_LIMIT.fullmatch(task)
        self._fixed_limit = _spec(task).config.max_episode_steps if is_fixed else None

    def reset(self) -> TimeStep:
        self._is_cut[:] = False
        return self.show(TimeStep.start(*self._encoded(*self._pool.reset())))

    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> TimeStep:
        streams = np.arange(self.streams) if ids is None else ids
        first = self.timestep.last if ids is None else self.timestep.last[ids]
        obs, reward, terminated, truncated, info = step_pool(
            self._pool, self.codec.decode(action), ids
        )
        obs, mask = self._encoded(obs, info)
        if self._fixed_limit:  # a true ending on that very step cannot be told apart
            is_late = info["elapsed_step"] >= self._fixed_limit
            terminated, truncated = terminated & ~is_late, truncated | (terminated & is_late)
        if self._limit:
            rows = np.flatnonzero(self._is_cut[streams])
            if len(rows):
                fresh = self._encoded(*self._pool.reset(streams[rows].astype(np.int32)))
                obs, mask = merge((obs, mask), fresh, rows)
                terminated, truncated = terminated & ~first, truncated & ~first
            cut = (info["elapsed_step"] >= self._limit) & ~(first | terminated | truncated)
            self._is_cut[streams], truncated = cut, truncated | cut
        over = terminated | truncated
        self.mark_over(over, ids)
        names = infos.logged_names(self._info_keys)
        self.numbers = {
            streams[row]: infos.numbers_in(infos.row_of(info, row, names), self._info_keys)
            for row in over.nonzero()[0].tolist()
        }
        # dm_control and MetaWorld pay on the reset step too, which is no part of an episode.
        reward = reward.astype(np.float32)
        reward[first] = 0
        return TimeStep(obs, reward, first, terminated, truncated, mask)

    def render(self) -> np.ndarray:
        return np.array(self._pool.render()[0])

    def close(self) -> None:
        self._pool.close()

    def _encoded(self, obs: Any, info: dict[str, Any]) -> tuple[Any, Any]:
        if not self.codec.masks:
            return self.codec.encode(obs), None
        holder = info if self.codec.masks == "info" else obs
        mask = next(holder[name] for name in _MASKS if name in holder)
        return self.codec.encode(obs), self.codec.encode_mask(mask)
