"""A gymnasium `VectorEnv` that the user made, in any autoreset mode."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs import infos
from jaxrl_book.envs.host import HostEnv, merge
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError, from_the_environment


def autoreset_mode(vector: Any) -> str:
    """`NextStep`, `SameStep` or `Disabled`. Vectors may share `metadata`, so it comes second."""
    mode = getattr(vector.unwrapped, "autoreset_mode", None) or vector.metadata.get(
        "autoreset_mode"
    )
    return getattr(mode, "value", mode) or "NextStep"


def masks_by_method(vector: Any) -> Any:
    """One for each environment, or None if there is no such method."""
    if own := getattr(vector, "action_masks", None) or getattr(
        vector.unwrapped, "action_masks", None
    ):
        return own()
    inner = vector.unwrapped
    if hasattr(inner, "call") and all(inner.call("has_wrapper_attr", "action_masks")):
        return inner.call("action_masks")
    return None


class VectorEnv(HostEnv):
    """The first `streams` of a vector's environments.

    A vector steps all of them or none, so one that should wait *strays*: it plays on unseen, and is
    reset when it is next wanted.
    """

    numbers: dict[int, dict[str, float]]

    def __init__(
        self, vector: Any, codec: Codec, seeds: list[int], info_keys: Sequence[str], is_ours: bool
    ) -> None:
        self.streams, self.codec, self._vector = len(seeds), codec, vector
        self._seed, self._info_keys, self._is_ours = seeds[0], info_keys, is_ours
        self._mode, self._all = autoreset_mode(vector), np.arange(vector.num_envs)
        self.numbers = {}
        self.resets_apart = self._mode != "NextStep"

    @from_the_environment
    def reset(self) -> TimeStep:
        self._now = self._first_steps(*self._vector.reset(seed=self._seed))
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
        if len(late := ids[idle & self._strayed[ids]]):
            self._restart(late)
        shown = _rows(merge(shown, _rows(self._now, ids[idle]), ids[idle]), ids)
        self.mark_over(shown.last, ids)
        return shown

    @from_the_environment
    def render(self) -> np.ndarray:
        if self._vector.render_mode != "rgb_array":
            raise InputError("a video needs an environment with render_mode='rgb_array'")
        return np.array(self._vector.render()[0])

    @from_the_environment
    def close(self) -> None:
        if self._is_ours:
            self._vector.close()

    def _step(self, action: np.ndarray, ids: np.ndarray) -> TimeStep:
        """What to show. `_now` is where the vector stands, which may be in the next episode."""
        self._strayed |= ~np.isin(self._all, ids)
        obs, reward, terminated, truncated, info = self._vector.step(
            self.codec.decode(merge(self._any_legal_actions(), action, ids))
        )
        first = self._now.last
        ends = {"terminated": np.array(terminated, bool), "truncated": np.array(truncated, bool)}
        self._now = shown = self._first_steps(obs, info)
        shown = shown.replace(reward=np.array(reward, np.float32), first=first, **ends)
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
        masks = self._masks_in(info.get("final_info", {}), ended)
        mask = self.codec.masks and self.codec.masks_of(observations, masks)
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
        codec, mask = self.codec, None
        if codec.masks == "observation":
            mask = codec.mask_in(obs)
        elif codec.masks == "method":
            mask = codec.masks_of([], [infos.one_mask(x) for x in masks_by_method(self._vector)])
        elif codec.masks:
            mask = codec.masks_of([], self._masks_in(info, self._all))
        # A vector may write its next observations over these.
        return TimeStep.start(jax.tree.map(np.array, codec.encode(obs)), mask)

    def _masks_in(self, info: dict[str, Any], ids: np.ndarray) -> list[Any]:
        found = (infos.row_of(info, stream, [infos.MASK]).get(infos.MASK) for stream in ids)
        return [None if mask is None else infos.one_mask(mask) for mask in found]

    def _any_legal_actions(self) -> np.ndarray:
        space, mask = self.codec.spec.action, self._now.action_mask
        if mask is None:
            return np.zeros((len(self._all), *space.shape), space.dtype)
        firsts = [piece.argmax(-1) for piece in self.codec.spec.discrete().by_factor(mask)]
        return np.stack(firsts, -1).reshape(len(self._all), *space.shape)


def _rows(timestep: TimeStep, ids: Any) -> TimeStep:
    return jax.tree.map(lambda x: x[ids], timestep)
