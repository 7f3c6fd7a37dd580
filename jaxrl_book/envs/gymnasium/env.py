"""Any gymnasium environment, as copies in this process or in others."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.gymnasium.subprocesses import SubprocessEnvs
from jaxrl_book.envs.gymnasium.sync_envs import Row, SyncEnvs
from jaxrl_book.envs.host import HostEnv, checked_image
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import from_the_environment


@dataclass
class Stopwatch:
    """Time spent inside environments."""

    seconds: float = 0.0
    steps: int = 0


class GymnasiumEnv(HostEnv):
    """`make_copies(seeds)` is called here, or with a share of the seeds in each of `processes`."""

    @from_the_environment
    def __init__(
        self,
        make_copies: Callable[[list[int]], SyncEnvs],
        seeds: list[int],
        processes: int,
        codec: Codec,
        watch: Stopwatch,
    ) -> None:
        self.streams, self.codec, self._watch = len(seeds), codec, watch
        self.releases_interpreter = processes > 0
        self._copies = (
            SubprocessEnvs(make_copies, seeds, processes) if processes else make_copies(seeds)
        )

    @from_the_environment
    def reset(self) -> TimeStep:
        return self.show(self._timestep(self._copies.reset()))

    @from_the_environment
    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> TimeStep:
        streams = range(self.streams) if ids is None else ids.tolist()
        decoded = self.codec.actions.decode_each(action)
        began = time.perf_counter()
        rows = self._copies.step(decoded, streams)
        self._watch.seconds += time.perf_counter() - began
        self._watch.steps += len(rows)
        timestep = self._timestep(rows)
        self.mark_over(timestep.last, ids)
        self.numbers = {streams[index]: row[-1] for index, row in enumerate(rows) if row[-1]}
        return timestep

    @from_the_environment
    def render(self) -> np.ndarray:
        return checked_image(self._copies.render())

    @from_the_environment
    def close(self) -> None:
        self._copies.close()

    def _timestep(self, rows: list[Row]) -> TimeStep:
        observations, rewards, first, terminated, truncated, masks, _ = zip(*rows, strict=True)
        return TimeStep(
            self.codec.encode_each(observations),
            np.array(rewards, np.float32),
            np.array(first, bool),
            np.array(terminated, bool),
            np.array(truncated, bool),
            self.codec.masks and self.codec.encode_each_mask(masks),
        )
