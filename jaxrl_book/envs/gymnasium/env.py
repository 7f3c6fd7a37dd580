"""Any gymnasium environment, as copies in this process or in others."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.gymnasium.sync_envs import Row
from jaxrl_book.envs.host import HostEnv, checked_image
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import from_the_environment


@dataclass
class Stopwatch:
    """Time spent inside environments."""

    seconds: float = 0.0
    steps: int = 0


class GymnasiumEnv(HostEnv):
    @from_the_environment
    def __init__(
        self, copies: Callable[[], Any], codec: Codec, streams: int, watch: Stopwatch
    ) -> None:
        self.streams, self.codec, self._copies, self._watch = streams, codec, copies(), watch

    @from_the_environment
    def reset(self) -> TimeStep:
        return self.show(self._timestep(self._copies.reset()))

    @from_the_environment
    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> TimeStep:
        streams = range(self.streams) if ids is None else ids
        decoded = self.codec.actions.decode_each(action)
        began = time.perf_counter()
        rows = self._copies.step(decoded, streams)
        self._watch.seconds += time.perf_counter() - began
        self._watch.steps += len(rows)
        timestep = self._timestep(rows)
        self.mark_over(timestep.last, ids)
        self.numbers = {s: row.numbers for s, row in zip(streams, rows, strict=True) if row.numbers}
        return timestep

    @from_the_environment
    def render(self) -> np.ndarray:
        return checked_image(self._copies.render())

    @from_the_environment
    def close(self) -> None:
        self._copies.close()

    def _timestep(self, rows: list[Row]) -> TimeStep:
        observations, rewards, *flags, masks, _ = zip(*rows, strict=True)
        first, terminated, truncated = np.array(flags, bool)
        obs, reward = self.codec.encode_each(observations), np.array(rewards, np.float32)
        mask = self.codec.masks and self.codec.encode_each_mask(masks)
        return TimeStep(obs, reward, first, terminated, truncated, mask)
