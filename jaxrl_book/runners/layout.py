"""How a run is spread over environments, actors and devices."""

from collections.abc import Callable
from dataclasses import dataclass, field

import jax

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend.devices import Devices
from jaxrl_book.core.state import TrainState
from jaxrl_book.data.dataset import Dataset
from jaxrl_book.envs.sources import CompiledSource, Source
from jaxrl_book.replay.hindsight import Hindsight
from jaxrl_book.runners.abstract_shapes import AbstractShapes, abstract_shapes
from jaxrl_book.runners.learn_step import LearnStep


@dataclass(frozen=True)
class Layout:
    """How a run is spread out. `num_envs` is per actor, and `actors` and `devices` per process.

    A run that `is_offline` learns from its `data` alone, less the share that is `held_out`.
    """

    source: Source
    num_envs: int
    actors: int | None = None
    devices: int = 1
    max_lag: int = 0
    replay_on: str = "auto"
    start: Callable[[TrainState], TrainState] | None = None
    data: Dataset | None = None
    held_out: float = 0.0
    is_offline: bool = False
    hindsight: Hindsight | None = None
    _abstract_shapes: dict[int, tuple[Agent, AbstractShapes]] = field(
        default_factory=dict, compare=False
    )

    @property
    def is_compiled(self) -> bool:
        return self.is_offline or isinstance(self.source, CompiledSource)

    @property
    def streams(self) -> int:
        """The environments of one process. Offline, each device counts as one."""
        return self.devices if self.is_offline else self.num_envs * (self.actors or 1)

    def learner(self, agent: Agent) -> LearnStep:
        spec, devices = self.source.codec.spec, Devices(self.devices)
        if agent.experience.is_asynchronous:
            return LearnStep(spec, self.num_envs, start=self.start)
        streams = self.streams * jax.process_count()
        spread = streams, devices.total, devices.axis_name
        return LearnStep(spec, *spread, start=self.start, hindsight=self.hindsight)

    def abstract_shapes(self, agent: Agent) -> AbstractShapes:
        if id(agent) not in self._abstract_shapes:  # holding the agent keeps its id its own
            self._abstract_shapes[id(agent)] = agent, abstract_shapes(agent, self.learner(agent))
        return self._abstract_shapes[id(agent)][1]
