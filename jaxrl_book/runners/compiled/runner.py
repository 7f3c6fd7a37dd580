"""The compiled runner: environment, replay and learning in one XLA loop, reported on in chunks.

The number of rounds in a chunk is an argument of one compiled program, so a run does not depend on
where its chunks end. That is what makes a resumed run equal an unbroken one, bit for bit.
"""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend.devices import Devices, fetch
from jaxrl_book.backend.footprint import size_of
from jaxrl_book.replay.logged import LoggedSteps
from jaxrl_book.runners.base import (
    Fill,
    Report,
    Runner,
    Saved,
    Snapshot,
    report,
    status,
    zero_totals,
)
from jaxrl_book.runners.compiled.offline import OfflineRounds
from jaxrl_book.runners.compiled.rounds import Rounds
from jaxrl_book.runners.episodes import Tally, finished

_STEPS_PER_CHUNK = 2**16
LOG_BYTES = _STEPS_PER_CHUNK * size_of(Tally.zero())


class CompiledRunner(Runner):
    """Several members, which differ only in seed and float settings, run under one `vmap`."""

    _run: Snapshot
    _steps: list[int]

    def __init__(
        self,
        rounds: Rounds | OfflineRounds,
        agents: Sequence[Agent],
        seeds: Sequence[int],
        devices: Devices,
        metrics: list[str],
    ) -> None:
        self._rounds, self._devices, self.members = rounds, devices, len(agents)
        self._length = rounds.learner.round_length(agents[0])
        self.steps_per_round = rounds.steps_per_round(agents[0])
        self._most_rounds = max(1, _STEPS_PER_CHUNK // self.steps_per_round)
        self.metric_names = metrics
        self._data = devices.put(rounds.learner.data)  # one copy for all the members
        init, chunk = self._init, self._chunk
        if self.members > 1:
            init, chunk = jax.vmap(init, (0, 0, None)), jax.vmap(chunk, (0, 0, None, None))
        self._compiled_init = devices.compile_init(lambda *a: _strongly_typed(init(*a)))
        self._compiled_chunk = devices.compile(chunk, donate=(1,))
        self._start(agents, seeds)

    def twin(self, agents: Sequence[Agent], seeds: Sequence[int]) -> "CompiledRunner":
        """A runner for as many other members, which shares our compiled programs."""
        twin = copy.copy(self)
        twin._start(agents, seeds)
        return twin

    def advance(self, rounds: int, deadline: float) -> list[Report]:
        rounds = min(rounds, self._most_rounds)
        count = self._devices.replicate(np.int32(rounds))
        self._run, scalars, tallies = self._compiled_chunk(
            self._agents, self._run, count, self._data
        )
        scalars = fetch(self._devices.first(scalars))
        tallies = self._devices.join(tallies, axis=1)
        reports = []
        for member in range(self.members):
            rows = jax.tree.map(lambda x: x[: rounds * self._length], self._member(tallies, member))
            episodes = finished(rows, self._steps[member])
            reports.append(report(self._member(scalars, member), episodes))
            self._steps[member] = reports[-1].steps
        return reports

    def snapshot(self, member: int) -> Snapshot:
        learner = jax.device_get(self._devices.first(self._run.learner))
        whole = Snapshot(learner, self._devices.join(self._run.actors), self._run.buffer_state)
        return self._member(whole, member)

    def restore(self, saved: Sequence[Saved], fill: Fill) -> None:
        learner = self._lay_out([one.learner for one in saved])
        actors = self._devices.split(self._stack([one.actors for one in saved]))
        place = self._devices.compile(lambda tree: tree)
        learner, actors = place((learner, actors))
        self._run = Snapshot(learner, actors, fill(saved, self._run.buffer_state))
        self._steps = [int(one.learner.train.steps) for one in saved]

    def close(self) -> None:
        del self._run, self._data

    def _start(self, agents: Sequence[Agent], seeds: Sequence[int]) -> None:
        keys = self._lay_out([np.array([0, seed], np.uint32) for seed in seeds])
        self._agents = self._lay_out([jax.tree.map(np.float32, agent) for agent in agents])
        self._run = Snapshot(*self._compiled_init(self._agents, keys, self._data))
        self._steps = [0] * self.members

    def _rounds_on(self, data: LoggedSteps | None) -> Rounds | OfflineRounds:
        return dataclasses.replace(self._rounds, learner=self._rounds.learner.with_data(data))

    def _init(self, agent: Agent, key: jax.Array, data: LoggedSteps | None) -> Snapshot:
        return self._rounds_on(data).init(agent, key)

    def _chunk(
        self, agent: Agent, run: Snapshot, count: jax.Array, data: LoggedSteps | None
    ) -> tuple[Snapshot, Any, Tally]:
        def one_round(index: jax.Array, loop: Any) -> Any:
            run, totals, log = loop
            run, totals, tallies = self._rounds_on(data).round(agent, run, totals)
            log = jax.tree.map(
                lambda rows, new: jax.lax.dynamic_update_index_in_dim(rows, new, index, 0),
                log,
                tallies,
            )
            return run, totals, log

        streams = self._rounds.streams // self._devices.total
        shape = self._most_rounds, self._length, streams
        row = Tally.zero()._replace(info=dict.fromkeys(self._rounds.logged, np.float32(0)))
        log = jax.tree.map(lambda x: jnp.zeros(shape, x.dtype), row)
        start = run, zero_totals(self.metric_names), log
        run, totals, log = jax.lax.fori_loop(0, count, one_round, start)
        log = jax.tree.map(lambda x: x.reshape(self._most_rounds * self._length, streams), log)
        return _strongly_typed(run), status(run.learner, totals), log

    def _stack(self, trees: Sequence[Any]) -> Any:
        return trees[0] if self.members == 1 else jax.tree.map(lambda *xs: np.stack(xs), *trees)

    def _lay_out(self, trees: Sequence[Any]) -> Any:
        return self._devices.replicate(self._stack(trees))

    def _member(self, tree: Any, member: int) -> Any:
        return tree if self.members == 1 else jax.tree.map(lambda x: x[member], tree)


def _strongly_typed(tree: Any) -> Any:
    """Python scalars in an environment's state are weakly typed; restored arrays are not."""
    return jax.tree.map(lambda x: jnp.asarray(x, x.dtype), tree)
