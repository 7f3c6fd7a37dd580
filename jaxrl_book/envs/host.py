"""The interface of a batch of environments that run outside JAX."""

import abc
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import jax
import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import NO_LEGAL_ACTION, InputError, TrainingError


class HostEnv(abc.ABC):
    """Environments that reset on the step after an ending, and ignore that step's action.

    `episode_over` says which streams finished a scored episode on the latest step. On Atari that
    is a whole game, although `terminated` may also mark a lost life. `numbers` has, by stream, what
    is to be logged from their `info`.

    With `resets_apart`, streams cannot reset while others step: step only those that have ended.
    """

    streams: int
    codec: Codec
    timestep: TimeStep
    episode_over: np.ndarray
    releases_interpreter = False  # whether other Python threads can run during a step
    resets_apart = False
    numbers: Mapping[int, dict[str, float]] = MappingProxyType({})

    @abc.abstractmethod
    def reset(self) -> TimeStep:
        """Start the first episodes."""

    @abc.abstractmethod
    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> TimeStep:
        """Step the streams `ids`, or all of them, and set `episode_over` for every stream."""

    @abc.abstractmethod
    def render(self) -> np.ndarray:
        """An RGB image of the first stream."""

    @abc.abstractmethod
    def close(self) -> None: ...

    def step(self, action: np.ndarray, active: np.ndarray | None = None) -> TimeStep:
        """Streams that are not `active` wait: they show their last step again, with no reward."""
        if active is None or active.all():
            return self.show(self.advance(action, None))
        ids = np.flatnonzero(active)
        return self.show(merge(self.waiting(), self.advance(action[ids], ids), ids))

    def show(self, timestep: TimeStep) -> TimeStep:
        """Make it the latest step."""
        if timestep.action_mask is not None and timestep.is_stuck(self.codec.spec).any():
            raise TrainingError(NO_LEGAL_ACTION)
        self.timestep = timestep
        return timestep

    def waiting(self) -> TimeStep:
        return self.timestep.replace(reward=np.zeros(self.streams, np.float32))

    def mark_over(self, over: np.ndarray, ids: np.ndarray | None) -> None:
        self.episode_over = over if ids is None else merge(np.zeros(self.streams, bool), over, ids)


def merge(whole: Any, part: Any, ids: np.ndarray) -> Any:
    """A copy of `whole` with the rows `ids` taken from `part`."""

    def put(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        merged = old.copy()
        merged[ids] = new
        return merged

    return jax.tree.map(put, whole, part)


def stream_seeds(seed: np.random.SeedSequence, count: int) -> list[int]:
    """Unrelated int32 seeds. With `seed + i`, runs with adjacent seeds would share streams."""
    return (seed.generate_state(count) >> 1).tolist()


def checked_image(image: Any) -> np.ndarray:
    """A copy of what an environment's `render` returned."""
    array = np.array(image)
    if array.ndim != 2 and array.shape[2:] not in ((1,), (3,), (4,)):
        given = f"an array of shape {array.shape}" if array.ndim else f"{image!r:.60}"
        raise InputError(f"render must return an image, [height, width, 3], not {given}")
    return array
