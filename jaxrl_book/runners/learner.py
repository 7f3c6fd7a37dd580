"""The learn step that all runners share: add, sample, update, re-prioritise."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.counter import Counter
from jaxrl_book.core.experience import Episodes, Replayed, Rollouts
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import Info, TrainState
from jaxrl_book.core.stream import Batch, TimeStep, Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.replay.buffer import Replay, ReplayState
from jaxrl_book.runners.faults import Fault


class LearnerState(struct.PyTreeNode):
    """The same on every device. `credit` is the steps that have not yet paid for an update."""

    train: TrainState
    key: jax.Array
    credit: jax.Array
    fault: Fault


class Totals(NamedTuple):
    """Metrics summed on the device between two reports."""

    sums: dict[str, Any]
    count: Any

    def add(self, metrics: dict[str, Any]) -> "Totals":
        return Totals(jax.tree.map(jnp.add, self.sums, metrics), self.count + 1)


@dataclass(frozen=True)
class Learner:
    """Learns from one trajectory per round. `streams` and `shards` count over all devices.

    What it keeps between rounds for each stream is its `memory`: replay, the last step of the
    previous rollout, or None.
    """

    spec: Spec
    streams: int
    shards: int = 1
    axis_name: str | None = None

    @property
    def local_streams(self) -> int:
        return self.streams // self.shards

    def round_length(self, agent: Agent) -> int:
        """Steps per stream in each round."""
        needs = agent.experience
        if isinstance(needs, Episodes):
            return min(needs.max_length, self.spec.time_limit or needs.max_length) + 1
        if isinstance(needs, Replayed):
            return needs.stride or max(1, needs.every // self.streams)
        return needs.length

    def check(self, agent: Agent) -> None:
        agent.check(self.spec)
        if self.streams % self.shards:
            raise InputError(
                f"{self.streams} environment(s) cannot be shared equally by {self.shards} devices; "
                f"change num_envs"
            )
        if isinstance(needs := agent.experience, Replayed):
            self._replay(agent, needs)
            if needs.batch_size % self.shards:
                raise InputError(f"batch_size must be a multiple of the {self.shards} devices")

    def init(self, agent: Agent, key: jax.Array) -> LearnerState:
        init_key, key = jax.random.split(key)
        return LearnerState(agent.init(init_key, self.spec), key, jnp.int32(0), Fault.none())

    def blank_trajectory(self, agent: Agent, train: TrainState, length: int) -> Trajectory:
        """Zeros with the shapes of one device's trajectory."""
        carry = agent.initial_carry(self.spec, self.local_streams)
        timestep = TimeStep.start(self.spec.zero_obs(self.local_streams))
        action, _, extras = jax.eval_shape(
            agent.act, train.policy, carry, timestep, jax.random.PRNGKey(0)
        )

        def rows(tree: Any, count: int) -> Any:
            return jax.tree.map(lambda x: jnp.zeros((count, *x.shape), x.dtype), tree)

        action, extras = rows((action, extras), length)
        return Trajectory(rows(timestep, length + 1), action, extras, carry)

    def empty_memory(self, agent: Agent, train: TrainState) -> Any:
        needs = agent.experience
        if isinstance(needs, Replayed):
            return self._replay(agent, needs).empty(self.blank_trajectory(agent, train, 1))
        if isinstance(needs, Rollouts) and needs.overlap:
            return _last_step(self.blank_trajectory(agent, train, 1))
        return None

    def metric_names(self, agent: Agent, train: TrainState) -> list[str]:
        needs = agent.experience
        length = needs.length if isinstance(needs, Replayed) else self.round_length(agent) + 1

        def metrics(train: TrainState) -> dict[str, jax.Array]:
            batch = Batch.of(self.blank_trajectory(agent, train, length))
            return agent.loss(train.params, train, batch, jax.random.PRNGKey(0))[1].metrics

        return ["loss", *jax.eval_shape(metrics, train)]

    def learn(
        self, agent: Agent, state: LearnerState, memory: Any, totals: Totals, trajectory: Trajectory
    ) -> tuple[LearnerState, Any, Totals]:
        fault = state.fault.check_data(trajectory, state.train.steps, self.axis_name)
        state = state.replace(fault=fault)
        if isinstance(needs := agent.experience, Replayed):
            return self._from_replay(agent, needs, state, memory, totals, trajectory)
        batch, memory = on_policy_batch(trajectory, memory)
        # Update first, so that the loss sees the normalisers that the actor saw.
        key, update_key = jax.random.split(state.key)
        train, info = agent.update(state.train, batch, update_key, self.axis_name)
        train = agent.observe(train, trajectory, self.axis_name)
        fault = fault.check_loss(info.metrics["loss"], train.steps)
        return state.replace(train=train, key=key, fault=fault), memory, totals.add(info.metrics)

    def own_key(self, key: jax.Array) -> jax.Array:
        """A different key on each device."""
        if self.axis_name is None:
            return key
        return jax.random.fold_in(key, jax.lax.axis_index(self.axis_name))

    def _replay(self, agent: Agent, needs: Replayed) -> Replay:
        return Replay.sized(needs, self.spec, self.streams, self.round_length(agent))

    def _from_replay(
        self,
        agent: Agent,
        needs: Replayed,
        state: LearnerState,
        memory: ReplayState,
        totals: Totals,
        trajectory: Trajectory,
    ) -> tuple[LearnerState, ReplayState, Totals]:
        replay = self._replay(agent, needs)
        memory = replay.add(memory, trajectory)
        train = agent.observe(state.train, trajectory, self.axis_name)
        warm = train.steps.reached(Counter.of(needs.warmup)) & replay.ready(memory)
        credit = state.credit + jnp.where(warm, train.steps.since(state.train.steps), 0)

        def one_batch(_: jax.Array, loop: Any) -> Any:
            state, priorities, totals = loop
            key, sample_key, update_key = jax.random.split(state.key, 3)
            current = memory.replace(**priorities)
            size, progress = needs.batch_size // self.shards, agent.progress(state.train)
            batch, slots = replay.sample(
                current, self.own_key(sample_key), size, progress, self.axis_name
            )
            train, info = self._reuse(agent, state.train, batch, update_key, needs.reuse)
            current = replay.reprioritize(current, slots, info.priorities)
            fault = state.fault.check_loss(info.metrics["loss"], train.steps)
            state = state.replace(train=train, key=key, fault=fault)
            return state, _priorities(current), totals.add(info.metrics)

        # The ring stays outside the loop's carry, where vmap would copy it on every turn.
        start = state.replace(train=train, credit=credit % needs.every), _priorities(memory), totals
        batches = credit // needs.every * needs.batches
        state, priorities, totals = jax.lax.fori_loop(0, batches, one_batch, start)
        return state, memory.replace(**priorities), totals

    def _reuse(
        self, agent: Agent, train: TrainState, batch: Batch, key: jax.Array, times: int
    ) -> tuple[TrainState, Info]:
        def update(train: TrainState, key: jax.Array) -> tuple[TrainState, Info]:
            return agent.update(train, batch, key, self.axis_name)

        if times == 1:
            return update(train, key)
        train, infos = jax.lax.scan(update, train, jax.random.split(key, times))
        return train, jax.tree.map(lambda x: x[-1], infos)


def on_policy_batch(trajectory: Trajectory, previous: Any) -> tuple[Batch, Any]:
    """The batch, with the `previous` step in front if there is one, and the step to keep."""
    if previous is None:
        return Batch.of(trajectory), None
    rows = trajectory.timestep, trajectory.action, trajectory.extras
    joined = jax.tree.map(lambda row, rest: jnp.concatenate([row[None], rest]), previous, rows)
    return Batch.of(Trajectory(*joined).replace(carry=trajectory.carry)), _last_step(trajectory)


def _last_step(trajectory: Trajectory) -> Any:
    timestep = jax.tree.map(lambda x: x[-2], trajectory.timestep)
    return timestep, *jax.tree.map(lambda x: x[-1], (trajectory.action, trajectory.extras))


def _priorities(memory: ReplayState) -> dict[str, Any]:
    return {"tree": memory.tree, "max_priority": memory.max_priority}
