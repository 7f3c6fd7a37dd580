"""One round on a compiled environment, as a pure function: collect, then learn."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import Carry, Policy
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.envs.jax.compiled import CompiledEnv
from jaxrl_book.runners import stale
from jaxrl_book.runners.base import Snapshot
from jaxrl_book.runners.episodes import Tally
from jaxrl_book.runners.learn_step import LearnerState, LearnStep, Totals


class Actors(struct.PyTreeNode):
    env: Any
    carry: Carry
    tally: Tally


@dataclass(frozen=True)
class Rounds:
    """Every environment acts by the learner's current policy."""

    env: CompiledEnv
    learner: LearnStep

    @property
    def streams(self) -> int:
        return self.learner.streams

    @property
    def logged(self) -> list[str]:
        return self.env.logged

    def steps_per_round(self, agent: Agent) -> int:
        return self.learner.round_length(agent) * self.streams

    def init(self, agent: Agent, key: jax.Array) -> Snapshot:
        learner_key, env_key = jax.random.split(key)
        state = self.learner.init(agent, learner_key)
        actors = Actors(
            self.env.reset(jax.random.split(env_key, self.streams)),
            agent.initial_carry(self.learner.spec, self.streams),
            jax.tree.map(jnp.asarray, Tally.zero(self.streams)),
        )
        if self.learner.axis_name is not None:
            shard, shards = jax.lax.axis_index(self.learner.axis_name), self.learner.shards
            actors = jax.tree.map(lambda x: x.reshape(shards, -1, *x.shape[1:])[shard], actors)
        return Snapshot(state, actors, self.learner.empty_buffer(agent, state.train))

    def round(self, agent: Agent, run: Snapshot, totals: Totals) -> tuple[Snapshot, Totals, Tally]:
        key, collect_key = jax.random.split(run.learner.key)
        actors, trajectory, tallies = self.collect(
            agent, run.learner.train.policy, run.actors, self.learner.own_key(collect_key)
        )
        state, buffer_state, totals = self.learner.learn(
            agent, run.learner.replace(key=key), run.buffer_state, totals, trajectory
        )
        return Snapshot(state, actors, buffer_state), totals, tallies

    def collect(
        self, agent: Agent, policy: Policy, start: Actors, key: jax.Array
    ) -> tuple[Actors, Trajectory, Tally]:
        length, streams = self.learner.round_length(agent), len(start.tally.over)
        whole_episodes = agent.experience.whole_episodes

        def step(actors: Actors, row: tuple[jax.Array, jax.Array]) -> tuple[Actors, Any]:
            index, keys = row
            before = actors.env.timestep
            action, carry, extras = agent.act(policy, actors.carry, before, keys[0])
            # For whole episodes, a stream that has finished waits for the next round.
            active = (index == 0) | ~before.last if whole_episodes else None
            env, info = self.env.step(actors.env, action, keys[1:], active)
            tally = actors.tally.after(before, env.timestep, env.timestep.last & ~before.last)
            return Actors(env, carry, tally), (before, action, extras, tally._replace(info=info))

        rows = jnp.arange(length), jax.random.split(key, (length, 1 + streams))
        end, (timesteps, action, extras, tallies) = jax.lax.scan(step, start, rows)
        timesteps = jax.tree.map(
            lambda x, last: jnp.concatenate([x, last[None]]), timesteps, end.env.timestep
        )
        return end, Trajectory(timesteps, action, extras, start.carry), tallies


@dataclass(frozen=True)
class StaleRounds(Rounds):
    """A deterministic stand-in for asynchronous workers. `learner` describes one worker.

    All workers compute gradients at their own copies at once. The gradients are applied in turn,
    and each copy is refreshed right after its own, so each is `workers - 1` updates stale.
    """

    workers: int = 1

    @property
    def streams(self) -> int:
        return self.learner.streams * self.workers

    def init(self, agent: Agent, key: jax.Array) -> Snapshot:
        state, actors, buffer_state = super().init(agent, key)
        actors = jax.tree.map(lambda x: x.reshape(self.workers, -1, *x.shape[1:]), actors)
        alike = stale.Copy.of(state.train), stale.own_statistics(agent, state.train), buffer_state
        copies, statistics, buffer_state = jax.tree.map(
            lambda x: jnp.stack([x] * self.workers), alike
        )
        return Snapshot(state, (actors, copies, statistics), buffer_state)

    def round(self, agent: Agent, run: Snapshot, totals: Totals) -> tuple[Snapshot, Totals, Tally]:
        actors, copies, statistics = run.actors
        key, collect_key = jax.random.split(run.learner.key)
        key, loss_key = jax.random.split(key)

        def work(actors: Actors, copy: stale.Copy, previous: Any, keys: jax.Array) -> Any:
            actors, trajectory, tallies = self.collect(agent, copy.policy, actors, keys[0])
            train = copy.into(run.learner.train)
            gradient, previous = stale.compute(agent, train, trajectory, previous, keys[1])
            return actors, previous, tallies, gradient

        def deliver(loop: tuple[LearnerState, Totals], arrival: Any) -> tuple[Any, Any]:
            state, totals, statistics = stale.apply(agent, *loop, *arrival)
            return (state, totals), (stale.Copy.of(state.train), statistics)

        # The first worker draws what a synchronous runner would, so one worker equals it.
        keys = jnp.stack([collect_key, loss_key])[None]
        others = jax.random.split(jax.random.fold_in(key, 2**20), (self.workers - 1, 2))
        keys = jnp.concatenate([keys, others])
        actors, buffer_state, tallies, gradients = jax.vmap(work)(
            actors, copies, run.buffer_state, keys
        )
        (state, totals), (copies, statistics) = jax.lax.scan(
            deliver, (run.learner.replace(key=key), totals), (gradients, statistics)
        )
        tallies = jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(-1, self.streams), tallies)
        return Snapshot(state, (actors, copies, statistics), buffer_state), totals, tallies
