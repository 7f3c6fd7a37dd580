"""A gymnasium `VectorEnv` that the user made, in any autoreset mode."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gymnasium
import jax
import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs import infos
from jaxrl_book.envs.gymnasium.global_random import Seeded
from jaxrl_book.envs.gymnasium.refusals import checked_reset, checked_step, rendered
from jaxrl_book.envs.host import HostEnv, checked_image, merge
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError, from_the_environment


def autoreset_mode(vector: Any) -> str:
    """`NextStep`, `SameStep` or `Disabled`. Vectors may share `metadata`, so it comes second."""
    mode = getattr(vector.unwrapped, "autoreset_mode", None)
    mode = mode or vector.metadata.get("autoreset_mode")
    return getattr(mode, "value", mode) or "NextStep"


def masks_by_method(vector: Any) -> Any:
    """One for each environment, or None if there is no such method."""
    inner = vector.unwrapped
    if method := getattr(vector, "action_masks", None) or getattr(inner, "action_masks", None):
        return method()
    if hasattr(inner, "call") and all(inner.call("has_wrapper_attr", "action_masks")):
        return inner.call("action_masks")
    return None


class VectorEnv(HostEnv):
    """The first `streams` of a vector's environments.

    A vector steps all of them or none, so one that should wait *strays*: it plays on unseen, and is
    reset when it is next wanted. Where a vector can only reset them all, it waits for the others.
    """

    numbers: dict[int, dict[str, float]]

    @from_the_environment
    def __init__(
        self,
        make: Callable[[], Any],
        codec: Codec,
        seeds: list[int],
        info_keys: Sequence[str],
        is_ours: bool,
    ) -> None:
        with contextlib.ExitStack() as stack:
            stack.enter_context(Seeded(seeds[0]))
            self._vector = vector = make()
            if is_ours:
                stack.callback(vector.close)
            self._opened = stack.pop_all()
        self.streams, self.codec, self.numbers = len(seeds), codec, {}
        self._seed, self._info_keys = seeds[0], info_keys
        self._mode, self._all = autoreset_mode(vector), np.arange(vector.num_envs)
        self.resets_apart = self._mode != "NextStep"
        # Others, such as gymnasium's own vector CartPole, may ignore `reset_mask` and reset all.
        generic = gymnasium.vector.SyncVectorEnv | gymnasium.vector.AsyncVectorEnv
        self._resets_some = self._mode == "Disabled" or isinstance(vector.unwrapped, generic)

    @from_the_environment
    def reset(self) -> TimeStep:
        self._now = self._first_steps(*checked_reset(self._vector.reset(seed=self._seed)))
        self._strayed = np.zeros(len(self._all), bool)
        return self.show(_rows(self._now, slice(self.streams)))

    @from_the_environment
    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> TimeStep:
        ids = np.arange(self.streams) if ids is None else ids
        ended, self.numbers = self.timestep.last[ids], {}
        if len(ids) == self.streams and ended.all() and self._strayed[ids].any():
            self._restart(self._all)
            self.mark_over(~ended, None)
            return _rows(self._now, ids)
        # A stream that has ended takes no step, unless that step is its reset.
        idle = ended & (self.resets_apart | self._strayed[ids])
        shown = self._now
        if not idle.all():
            shown = self._step(action[~idle], ids[~idle])
        late = ids[idle & self._strayed[ids]]
        if len(late) and self._resets_some:
            self._restart(late)
        shown = merge(shown, _rows(self._now, ids[idle]), ids[idle])
        if len(late) and not self._resets_some:
            shown = merge(shown, _rows(self.waiting(), late), late)
        shown = _rows(shown, ids)
        self.mark_over(shown.last & ~idle, ids)
        return shown

    @from_the_environment
    def render(self) -> np.ndarray:
        return checked_image(rendered(self._vector)[0])

    @from_the_environment
    def close(self) -> None:
        self._opened.close()

    def _step(self, action: np.ndarray, ids: np.ndarray) -> TimeStep:
        """What to show. `_now` is where the vector stands, which may be in the next episode."""
        self._strayed |= ~np.isin(self._all, ids)
        placeholder = self.codec.actions.placeholder(len(self._all), self._now.action_mask)
        stepped = self._vector.step(self.codec.decode(merge(placeholder, action, ids)))
        obs, reward, terminated, truncated, info = checked_step(stepped, len(self._all))
        first = self._now.last
        reward[first] = 0  # a reset is no part of an episode, whatever a wrapper pays for it
        self._now = shown = self._first_steps(obs, info)
        shown = shown.replace(
            reward=reward, first=first, terminated=terminated, truncated=truncated
        )
        ended = np.flatnonzero(shown.last)
        if self._mode == "NextStep":
            self._now = shown
        elif len(ended) and self._mode == "SameStep":
            shown, info = self._with_final_rows(shown, info, ended), info.get("final_info", {})
        elif len(ended):
            self._restart(ended, strayed=self._strayed[ended])
        for stream in np.intersect1d(ended, ids):
            own = infos.row_of(info, stream, infos.logged_names(self._info_keys))
            self.numbers[stream] = infos.numbers_in(own, self._info_keys)
        return shown

    def _with_final_rows(
        self, shown: TimeStep, info: dict[str, Any], ended: np.ndarray
    ) -> TimeStep:
        if "final_obs" not in info:
            raise InputError("a VectorEnv that resets in the same step must give info['final_obs']")
        observations = [info["final_obs"][stream] for stream in ended]
        if self.codec.masks == "observation":
            masks = [obs[infos.MASK] for obs in observations]
        else:
            masks = masks_in(info.get("final_info", {}), ended)
        mask = self.codec.masks and self.codec.encode_each_mask(masks)
        obs, mask = merge(
            (shown.obs, shown.action_mask), (self.codec.encode_each(observations), mask), ended
        )
        return shown.replace(obs=obs, action_mask=mask)

    def _restart(self, ids: np.ndarray, strayed: Any = False) -> None:
        everyone = len(ids) == len(self._all)
        options = None if everyone else {"reset_mask": np.isin(self._all, ids)}
        fresh = self._first_steps(*self._vector.reset(options=options))
        self._now = fresh if everyone else merge(self._now, _rows(fresh, ids), ids)
        self._strayed[ids] = strayed

    def _first_steps(self, obs: Any, info: dict[str, Any]) -> TimeStep:
        # A vector may write its next observations over these.
        encoded = jax.tree.map(np.array, self.codec.encode(obs))
        codec, mask = self.codec, None
        if (rows := len(jax.tree.leaves(encoded)[0])) != len(self._all):
            raise InputError(f"obs has {rows} rows, but the vector's num_envs is {len(self._all)}")
        if codec.masks == "observation":
            mask = codec.encode_mask(obs[infos.MASK])
        elif codec.masks == "method":
            mask = codec.encode_each_mask(masks_by_method(self._vector))
        elif codec.masks:
            mask = codec.encode_each_mask(masks_in(info, self._all))
        elif codec.refuses_masks and infos.MASK in info:
            for late in masks_in(info, self._all):
                infos.refuse_late_mask({infos.MASK: late})
        return TimeStep.start(encoded, mask)


def masks_in(info: dict[str, Any], ids: Iterable[int]) -> list[Any]:
    return [infos.row_of(info, stream, [infos.MASK]).get(infos.MASK) for stream in ids]


def _rows(timestep: TimeStep, ids: Any) -> TimeStep:
    return jax.tree.map(lambda x: x[ids], timestep)
