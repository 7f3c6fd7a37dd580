"""One round on logged data, as a pure function: sample a batch, and learn from it."""

from dataclasses import dataclass

import jax

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.stream import Batch
from jaxrl_book.runners.base import Snapshot
from jaxrl_book.runners.episodes import Tally
from jaxrl_book.runners.learn_step import LearnStep, Totals


@dataclass(frozen=True)
class OfflineRounds:
    """No environment takes part, so the step clock, which drives the schedules, counts updates."""

    learner: LearnStep
    streams = 0
    logged = ()

    def steps_per_round(self, agent: Agent) -> int:
        return 1

    def init(self, agent: Agent, key: jax.Array) -> Snapshot:
        return Snapshot(self.learner.init(agent, key), None, None)

    def round(self, agent: Agent, run: Snapshot, totals: Totals) -> tuple[Snapshot, Totals, Tally]:
        learner, state = self.learner, run.learner
        assert learner.data is not None
        key, sample_key, update_key = jax.random.split(state.key, 3)
        length, size = agent.experience.batch_shape(learner.streams, None)
        windows = learner.data.sample(learner.own_key(sample_key), length, size // learner.shards)
        train, info = learner.update(agent, state.train, Batch.of(windows), update_key)
        train = agent.count_steps(train, 1)
        fault = state.fault.check_loss(info.metrics["loss"], train.steps)
        run = run._replace(learner=state.replace(train=train, key=key, fault=fault))
        return run, totals.add(info.metrics), Tally.zero(1, 0)._replace(info={})
