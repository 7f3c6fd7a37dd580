"""Copies of a gymnasium environment, stepped in turn. Light to import: subprocesses run it too."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from jaxrl_book.envs import infos
from jaxrl_book.envs.gymnasium.global_random import OwnGenerators, Seeded
from jaxrl_book.envs.gymnasium.refusals import checked_reset, checked_step, rendered
from jaxrl_book.errors import InputError

# One step of one copy, as it gave it: obs, reward, first, terminated, truncated, action mask, and
# at an episode's end the numbers to log. A named tuple would slow a small environment by 3%.
Row = tuple[Any, Any, bool, bool, bool, Any, dict[str, float] | None]


class SyncEnvs:
    """`masks` and `refuses_masks` are a `Codec`'s.

    The global random generators are seeded while the copies are open. Each copy has those that
    `own_generators` names to itself.
    """

    def __init__(
        self,
        make: Callable[[], Any],
        seeds: list[int],
        masks: str | None,
        refuses_masks: bool,
        info_keys: Sequence[str],
        own_generators: Collection[str],
    ) -> None:
        self._seeds, self._info_keys = seeds, info_keys
        self._masks, self._refuses_masks = masks, refuses_masks
        self._generators = OwnGenerators(seeds, own_generators)
        self._ended = [False] * len(seeds)
        with contextlib.ExitStack() as stack:
            stack.enter_context(Seeded(seeds[0]))
            self._envs = self._generators.each(
                lambda *_: stack.enter_context(contextlib.closing(make())), enumerate(seeds)
            )
            if len({id(env.unwrapped) for env in self._envs}) < len(seeds):
                raise InputError("the environment factory must make a new environment on each call")
            self.close = stack.pop_all().close

    def reset(self) -> list[Row]:
        return self._generators.each(self._reset, enumerate(self._seeds))

    def step(self, actions: Iterable[Any], streams: Iterable[int]) -> list[Row]:
        return self._generators.each(self._step, zip(streams, actions, strict=True))

    def render(self) -> Any:
        return rendered(self._envs[0])

    def _reset(self, stream: int, seed: int | None) -> Row:
        env, self._ended[stream] = self._envs[stream], False
        obs, info = checked_reset(env.reset() if seed is None else env.reset(seed=seed))
        return obs, 0.0, True, False, False, self._mask(env, obs, info), None

    def _step(self, stream: int, action: Any) -> Row:
        if self._ended[stream]:
            return self._reset(stream, None)
        env, numbers = self._envs[stream], None
        obs, reward, terminated, truncated, info = checked_step(env.step(action))
        if terminated or truncated:
            self._ended[stream], numbers = True, infos.numbers_in(info, self._info_keys)
        mask = self._mask(env, obs, info) if info or self._masks else None
        return obs, reward, False, terminated, truncated, mask, numbers

    def _mask(self, env: Any, obs: Any, info: dict[str, Any]) -> Any:
        if self._masks == "method":
            return env.get_wrapper_attr("action_masks")()
        if self._masks:
            return (info if self._masks == "info" else obs).get(infos.MASK)
        if self._refuses_masks:
            infos.refuse_late_mask(info)
        return None
