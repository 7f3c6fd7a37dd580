"""Copies of a gymnasium environment, stepped in turn. Light to import: subprocesses run it too."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from jaxrl_book.envs import infos
from jaxrl_book.envs.gymnasium.global_random import OwnGenerators, Seeded
from jaxrl_book.envs.gymnasium.refusals import checked_reset, checked_step
from jaxrl_book.errors import InputError


class Row(NamedTuple):
    """One step of one copy, as the environment gave it. `numbers` are from an episode's last."""

    obs: Any
    reward: Any
    first: bool
    terminated: bool
    truncated: bool
    action_mask: Any
    numbers: dict[str, float] | None


class SyncEnvs:
    """`masks` and `refuses_masks` are a `Codec`'s.

    The global random generators are seeded while the copies are open. Each copy has those that
    `own_generators` names to itself.
    """

    def __init__(
        self,
        make: Callable[[], Any],
        seeds: list[int],
        masks: str | None = None,
        refuses_masks: bool = False,
        info_keys: Sequence[str] = (),
        own_generators: Sequence[str] = (),
    ) -> None:
        self._seeds, self._info_keys = seeds, info_keys
        self._masks, self._refuses_masks = masks, refuses_masks
        self._generators = [OwnGenerators(s, own_generators) for s in seeds if own_generators]
        self._envs: list[Any] = []
        self._ended = [False] * len(seeds)
        with contextlib.ExitStack() as stack:
            stack.callback(Seeded(seeds[0]).close)
            for stream in range(len(seeds)):
                self._envs.append(env := self._as_copy(stream, make))
                stack.callback(env.close)
            if len({id(env.unwrapped) for env in self._envs}) < len(seeds):
                raise InputError("the environment factory must make a new environment on each call")
            self.close = stack.pop_all().close

    def reset(self) -> list[Row]:
        return [self._as_copy(i, self._begin, i, seed) for i, seed in enumerate(self._seeds)]

    def step(self, actions: Iterable[Any], streams: Iterable[int]) -> list[Row]:
        pairs = zip(streams, actions, strict=True)
        if self._generators:
            return [self._as_copy(stream, self._step, stream, action) for stream, action in pairs]
        return [self._step(stream, action) for stream, action in pairs]

    def render(self) -> Any:
        if self._envs[0].render_mode != "rgb_array":
            raise InputError("a video needs an environment with render_mode='rgb_array'")
        return self._envs[0].render()

    def _as_copy(self, stream: int, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._generators[stream] if self._generators else contextlib.nullcontext():
            return function(*arguments)

    def _begin(self, stream: int, seed: int | None = None) -> Row:
        env, self._ended[stream] = self._envs[stream], False
        obs, info = checked_reset(env.reset() if seed is None else env.reset(seed=seed))
        return Row(obs, 0.0, True, False, False, self._mask(env, obs, info), None)

    def _step(self, stream: int, action: Any) -> Row:
        if self._ended[stream]:
            return self._begin(stream)
        env, numbers = self._envs[stream], None
        obs, reward, terminated, truncated, info = checked_step(env.step(action))
        if terminated or truncated:
            self._ended[stream], numbers = True, infos.numbers_in(info, self._info_keys)
        return Row(obs, reward, False, terminated, truncated, self._mask(env, obs, info), numbers)

    def _mask(self, env: Any, obs: Any, info: dict[str, Any]) -> Any:
        if self._masks is None:
            if self._refuses_masks and infos.MASK in info:
                infos.refuse_late_mask(info)
            return None
        if self._masks == "method":
            return env.get_wrapper_attr("action_masks")()
        return (info if self._masks == "info" else obs).get(infos.MASK)
