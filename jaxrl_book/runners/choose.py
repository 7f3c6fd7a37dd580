"""Pick the runner for an agent's experience and an environment's backend."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
import psutil

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.experience import Replayed, StaleRollouts
from jaxrl_book.envs.sources import GymnaxSource, Source
from jaxrl_book.errors import InputError
from jaxrl_book.runners.actor_learner import ActorLearnerRunner
from jaxrl_book.runners.asynchronous import AsynchronousRunner
from jaxrl_book.runners.base import Runner
from jaxrl_book.runners.collector import Crew
from jaxrl_book.runners.devices import Devices
from jaxrl_book.runners.grouped import compiled_runner
from jaxrl_book.runners.host import HostRunner
from jaxrl_book.runners.learner import Learner
from jaxrl_book.runners.rounds import Rounds, StaleRounds

_LIGHT_SAMPLES, _LIGHT_WEIGHTS = 2**11, 2**15


def has_workers(agent: Agent) -> bool:
    """Whether the agent's actors compute gradients themselves."""
    return isinstance(agent.experience, StaleRollouts)


@dataclass(frozen=True)
class Layout:
    """How a run is spread out. `num_envs` is per actor, and `actors` and `devices` per process."""

    source: Source
    num_envs: int
    actors: int | None = None
    devices: int = 1
    max_lag: int = 0

    @property
    def is_compiled(self) -> bool:
        return isinstance(self.source, GymnaxSource)

    def learner(self, agent: Agent) -> Learner:
        spec, devices = self.source.codec.spec, Devices(self.devices)
        if has_workers(agent):
            return Learner(spec, self.num_envs)
        streams = self.num_envs * (self.actors or 1) * jax.process_count()
        return Learner(spec, streams, devices.total, devices.axis_name)

    def rounds(self, agent: Agent) -> Rounds:
        if not isinstance(self.source, GymnaxSource):
            raise InputError(f"only gymnax environments compile; this is {self.source.describe()}")
        if has_workers(agent):
            return StaleRounds(self.source.env, self.learner(agent), self.actors or 1)
        return Rounds(self.source.env, self.learner(agent))

    def check(self, agent: Agent) -> None:
        """Refuse what cannot work, before anything is compiled or written."""
        threads = 1 if self.is_compiled else self.actors or 1
        if has_workers(agent) and (jax.process_count() > 1 or self.devices > threads):
            raise InputError(
                f"{type(agent).__name__} applies its workers' gradients one at a time, so it "
                f"cannot use several processes, nor more devices than it has worker threads "
                f"(gymnax has none); averaging gradients is a2c_nstep"
            )
        if self.is_compiled and self.actors and not has_workers(agent):
            raise InputError(
                "actors are threads, which gymnax does not use; raise num_envs, or choose "
                "backend envpool or gymnasium"
            )
        self.learner(agent).check(agent)
        if (needed := self.replay_bytes(agent)) > (free := free_bytes(self.devices)):
            raise InputError(
                f"replay needs {needed / 1e9:,.1f} GB of {jax.default_backend()} memory, and only "
                f"{free / 1e9:,.1f} GB is free; lower replay_capacity"
            )

    def replay_bytes(self, agent: Agent) -> int:
        learner = self.learner(agent)

        def memory(key: Any) -> Any:
            return learner.empty_memory(agent, agent.init(key, learner.spec))

        shapes = jax.tree.leaves(jax.eval_shape(memory, np.zeros(2, np.uint32)))
        return self.devices * sum(x.size * x.dtype.itemsize for x in shapes)

    def is_light(self, agent: Agent) -> bool:
        """Whether its operations are so short that sharing them among threads only costs time."""
        learner, needs = self.learner(agent), agent.experience
        if self.actors or any(part.is_image for part in learner.spec.parts):
            return False
        if isinstance(needs, Replayed):
            samples = needs.batch_size * (needs.length if needs.stride else 1)
        else:
            samples = learner.streams * learner.round_length(agent)
        key = np.zeros(2, np.uint32)
        params = jax.eval_shape(lambda key: agent.init_params(key, learner.spec), key)
        return samples <= _LIGHT_SAMPLES and optax.tree.size(params) <= _LIGHT_WEIGHTS

    def runner(
        self, agents: Sequence[Agent], seeds: Sequence[int], stop: threading.Event
    ) -> Runner:
        """Only a compiled layout takes more than one agent and seed."""
        agent, devices = agents[0], Devices(self.devices)
        if self.is_compiled:
            return compiled_runner(self.rounds(agent), agents, seeds, devices)
        crew = Crew(self.source, self.num_envs, self.actors or 1, seeds[0], stop)
        if has_workers(agent):
            return AsynchronousRunner(agent, self.learner(agent), crew, devices, self.max_lag == 0)
        if self.actors:
            return ActorLearnerRunner(agent, self.learner(agent), crew, devices, self.max_lag)
        return HostRunner(agent, self.learner(agent), crew, devices)


def free_bytes(devices: int = 1) -> int:
    stats = jax.local_devices()[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return devices * (stats["bytes_limit"] - stats.get("bytes_in_use", 0))
    free = psutil.virtual_memory().available
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdigit():
        return min(free, int(limit))
    return free
