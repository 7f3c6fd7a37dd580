"""Pick the runner for an agent's experience and an environment's backend."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import jax
import optax

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend import memory_budget, platform
from jaxrl_book.backend.devices import Devices
from jaxrl_book.backend.footprint import size_of
from jaxrl_book.core.state import TrainState
from jaxrl_book.envs.sources import CompiledSource, Source
from jaxrl_book.errors import InputError
from jaxrl_book.replay import frames
from jaxrl_book.runners.abstract_shapes import AbstractShapes, abstract_shapes
from jaxrl_book.runners.base import Runner
from jaxrl_book.runners.compiled.grouped import compiled_runner
from jaxrl_book.runners.compiled.rounds import Rounds, StaleRounds
from jaxrl_book.runners.compiled.runner import LOG_BYTES
from jaxrl_book.runners.host.actor_learner import ActorLearnerRunner
from jaxrl_book.runners.host.actor_pool import ActorPool
from jaxrl_book.runners.host.asynchronous import AsynchronousRunner
from jaxrl_book.runners.host.host_replay import SLICES_AHEAD
from jaxrl_book.runners.host.runner import HostRunner
from jaxrl_book.runners.learn_step import LearnStep

_LIGHT_SAMPLES, _LIGHT_WEIGHTS = 2**11, 2**15
_MOST_SIMULATORS, _MOST_IN_A_ROUND = 2**16, 2**30


def has_workers(agent: Agent) -> bool:
    """Whether the agent's actors compute gradients themselves."""
    return agent.experience.is_asynchronous


@dataclass(frozen=True)
class Layout:
    """How a run is spread out. `num_envs` is per actor, and `actors` and `devices` per process."""

    source: Source
    num_envs: int
    actors: int | None = None
    devices: int = 1
    max_lag: int = 0
    replay_on: str = "auto"
    start: Callable[[TrainState], TrainState] | None = None
    _abstract_shapes: dict[int, tuple[Agent, AbstractShapes]] = field(
        default_factory=dict, compare=False
    )

    @property
    def is_compiled(self) -> bool:
        return isinstance(self.source, CompiledSource)

    def learner(self, agent: Agent) -> LearnStep:
        spec, devices = self.source.codec.spec, Devices(self.devices)
        if has_workers(agent):
            return LearnStep(spec, self.num_envs, start=self.start)
        streams = self.num_envs * (self.actors or 1) * jax.process_count()
        return LearnStep(spec, streams, devices.total, devices.axis_name, start=self.start)

    def rounds(self, agent: Agent) -> Rounds:
        if not isinstance(self.source, CompiledSource):
            raise InputError(f"only environments in JAX compile; this is {self.source.describe()}")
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
                f"(gymnax and jax have none); averaging gradients is a2c_nstep"
            )
        if self.is_compiled and self.actors and not has_workers(agent):
            raise InputError(
                "actors are threads, which gymnax and jax do not use; raise num_envs, or choose "
                "backend envpool or gymnasium"
            )
        if (fixed := self.source.fixed_streams) and (self.actors or 1) * self.num_envs != fixed:
            raise InputError(
                f"this VectorEnv has {fixed} environments; leave out num_envs and actors"
            )
        if fixed and (self.actors or 1) > 1:
            raise InputError("a VectorEnv steps as one, so it cannot be shared among actors")
        self.learner(agent).check(agent)
        self._check_counts(agent)
        if self.replay_on != "auto" and not agent.experience.replay:
            raise InputError(f"replay_on has no effect on {type(agent).__name__}, which has none")
        if self.replay_on == "host" and self.is_compiled:
            raise InputError("gymnax and jax run wholly on the device, so replay_on cannot be host")
        on_host, streams = self.replay_bytes_on_host(agent), self.num_envs * (self.actors or 1)
        memory_budget.require_on_host(
            on_host * self.devices, streams * self.source.host_bytes_per_stream
        )
        memory_budget.require_on_device(self.footprint(agent, bool(on_host)), self.devices)

    def _check_counts(self, agent: Agent) -> None:
        learner, streams = self.learner(agent), self.num_envs * (self.actors or 1)
        if not self.is_compiled and streams > _MOST_SIMULATORS:
            raise InputError(
                f"{streams:,} environments are too many outside gymnax and jax (the limit is "
                f"{_MOST_SIMULATORS:,} for each process); lower num_envs"
            )
        updates = learner.max_updates(agent)
        if (most := max(learner.round_length(agent) * learner.streams, updates)) > _MOST_IN_A_ROUND:
            raise InputError(
                f"one round would have {most:,} steps or batches (the limit is "
                f"{_MOST_IN_A_ROUND:,}); lower num_envs, rollout_length or train_batches"
            )

    def abstract_shapes(self, agent: Agent) -> AbstractShapes:
        if id(agent) not in self._abstract_shapes:  # holding the agent keeps its id its own
            self._abstract_shapes[id(agent)] = agent, abstract_shapes(agent, self.learner(agent))
        return self._abstract_shapes[id(agent)][1]

    def footprint(self, agent: Agent, obs_on_host: bool = False) -> memory_budget.Footprint:
        train, buffer_state, trajectory, scratch, _ = self.abstract_shapes(agent)
        learner, replay, actors = self.learner(agent), size_of(buffer_state), self.actors or 0
        # A trajectory is there as it is collected, and again as the learner is given it.
        weights, experience = size_of(train), 2 * size_of(trajectory)
        if isinstance(self.source, CompiledSource):
            experience += LOG_BYTES + 2 * learner.local_streams * self.source.env.bytes_per_stream
        if has_workers(agent):
            return memory_budget.Footprint(
                replay, *(x * (1 + actors) for x in (weights, experience, scratch))
            )
        if obs_on_host:
            needs, stored = learner.replay(agent).needs, buffer_state.ring.rows["timestep"].obs
            replay -= size_of(stored)
            rows = (needs.length + 1 + frames.history(learner.spec)) * needs.batch_size
            batch = size_of(stored) * rows // needs.capacity
            slices = min(learner.round_length(agent), learner.max_updates(agent))
            scratch += batch * -(-learner.max_updates(agent) // slices) * (1 + SLICES_AHEAD)
        weights += size_of(train.policy) * min(actors, 1) * (2 + self.max_lag)
        return memory_budget.Footprint(replay, weights, experience, scratch)

    def replay_bytes_on_host(self, agent: Agent) -> int:
        """For each device: nothing, or replay's observations if they are to be in host memory."""
        if not agent.experience.replay or self.is_compiled:
            return 0
        fits = platform.is_cpu() or self.footprint(agent).total <= memory_budget.free_on_device(
            self.devices
        )
        if self.replay_on == "device" or (self.replay_on == "auto" and fits):
            return 0
        return size_of(self.abstract_shapes(agent).buffer_state.ring.rows["timestep"].obs)

    def describe_replay(self, agent: Agent) -> str | None:
        """Where replay lives, if there was a choice to make."""
        footprint = self.footprint(agent)
        size = f"Replay ({footprint.replay * self.devices / 1e9:,.1f} GB)"
        if not self.replay_bytes_on_host(agent):
            is_choice = agent.experience.replay and not platform.is_cpu()
            return f"{size} is on the device." if is_choice else None
        if self.replay_on == "host":
            return f"{size} is in host memory."
        advice = memory_budget.withheld_by_jax(
            footprint.total - memory_budget.free_on_device(self.devices)
        )
        placed = f"{size} does not fit on the device, so it is in host memory."
        return f"{placed} {advice}." if advice else placed

    def is_light(self, agent: Agent) -> bool:
        """Whether its operations are so short that sharing them among threads only costs time."""
        learner, needs = self.learner(agent), agent.experience
        if self.actors or any(part.is_image for part in learner.spec.parts):
            return False
        if needs.replay:
            samples = needs.replay.batch_size * (needs.replay.length if needs.replay.stride else 1)
        else:
            samples = learner.streams * learner.round_length(agent)
        params = self.abstract_shapes(agent).train.params
        return samples <= _LIGHT_SAMPLES and optax.tree.size(params) <= _LIGHT_WEIGHTS

    def runner(
        self,
        agents: Sequence[Agent],
        seeds: Sequence[int],
        stop: threading.Event,
        devices: Devices | None = None,
    ) -> Runner:
        """Only a compiled layout takes more than one agent and seed."""
        agent, devices = agents[0], devices or Devices(self.devices)
        metrics = self.abstract_shapes(agent).metric_names
        if self.is_compiled:
            return compiled_runner(self.rounds(agent), agents, seeds, devices, metrics)
        actor_pool = ActorPool(
            self.source, self.num_envs, self.actors or 1, seeds[0], stop, devices
        )
        learner = replace(self.learner(agent), obs_on_host=self.replay_bytes_on_host(agent) > 0)
        if has_workers(agent):
            return AsynchronousRunner(
                agent, learner, actor_pool, devices, metrics, self.max_lag == 0
            )
        if self.actors:
            return ActorLearnerRunner(agent, learner, actor_pool, devices, metrics, self.max_lag)
        return HostRunner(agent, learner, actor_pool, devices, metrics)
