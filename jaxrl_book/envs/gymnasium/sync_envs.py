"""Copies of a gymnasium environment, stepped in turn. Light to import: subprocesses run it too."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl_book.envs import infos
from jaxrl_book.errors import InputError


class Row(NamedTuple):
    """One step of one copy, as the environment gave it. `numbers` are from an episode's last."""

    obs: Any
    reward: Any
    first: bool
    terminated: bool
    truncated: bool
    action_mask: np.ndarray | None
    numbers: dict[str, float] | None


class SyncEnvs:
    """`masks` is `info` or `method`, if action masks are to be fetched from there."""

    def __init__(
        self, make: Callable[[], Any], seeds: list[int], masks: str | None, info_keys: Sequence[str]
    ) -> None:
        self._seeds, self._masks, self._info_keys = seeds, masks, info_keys
        self._envs: list[Any] = []
        self._ended = [False] * len(seeds)
        try:
            self._envs.extend(make() for _ in seeds)
            if len({id(env.unwrapped) for env in self._envs}) < len(seeds):
                raise InputError("the environment factory must make a new environment on each call")
        except BaseException:
            self.close()
            raise

    def reset(self) -> list[Row]:
        return [self._begin(env, seed=s) for env, s in zip(self._envs, self._seeds, strict=True)]

    def step(self, actions: Iterable[Any], streams: Iterable[int]) -> list[Row]:
        rows = []
        for action, stream in zip(actions, streams, strict=True):
            env = self._envs[stream]
            if self._ended[stream]:
                self._ended[stream] = False
                rows.append(self._begin(env))
                continue
            obs, reward, terminated, truncated, info = env.step(action)
            numbers = None
            if terminated or truncated:
                self._ended[stream], numbers = True, infos.numbers_in(info, self._info_keys)
            mask = self._masks and self._mask(env, info)
            rows.append(Row(obs, reward, False, terminated, truncated, mask, numbers))  # type: ignore[arg-type]
        return rows

    def render(self) -> np.ndarray:
        if self._envs[0].render_mode != "rgb_array":
            raise InputError("a video needs an environment with render_mode='rgb_array'")
        return np.array(self._envs[0].render())

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _begin(self, env: Any, **seed: int) -> Row:
        obs, info = env.reset(**seed)
        return Row(obs, 0.0, True, False, False, self._mask(env, info), None)

    def _mask(self, env: Any, info: dict[str, Any]) -> np.ndarray | None:
        if self._masks == "method":
            return infos.one_mask(env.get_wrapper_attr("action_masks")())
        mask = info.get(infos.MASK) if self._masks == "info" else None
        return None if mask is None else infos.one_mask(mask)
