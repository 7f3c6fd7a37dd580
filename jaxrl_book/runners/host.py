"""The host runner: a Python loop round a jitted `act` and a donated learn step."""

import contextlib
import functools
import threading
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import Policy
from jaxrl_book.runners.base import Fill, Report, Runner, Snapshot, report, status, zero_totals
from jaxrl_book.runners.collector import Collected, Collector, Crew, Stopped
from jaxrl_book.runners.devices import Devices
from jaxrl_book.runners.episodes import Tally, finished
from jaxrl_book.runners.learner import Learner, LearnerState


class HostRunner(Runner):
    def __init__(self, agent: Agent, learner: Learner, crew: Crew, devices: Devices) -> None:
        self._agent, self._learner, self._crew, self._devices = agent, learner, crew, devices
        self._length = learner.round_length(agent)
        self.steps_per_round = self._length * learner.streams

        def init(key: jax.Array) -> tuple[LearnerState, Any]:
            state = learner.init(agent, jax.random.split(key)[0])
            return state, learner.empty_memory(agent, state.train)

        key = np.array([0, crew.seed], np.uint32)
        self._state, self._memory = devices.compile_init(init)(devices.replicate(key))
        self._learn = devices.compile(functools.partial(learner.learn, agent), donate=(0, 1, 2))
        self._place = devices.compile(lambda tree: tree)
        self._loss_metrics = learner.metric_names(agent, devices.first(self._state.train))
        self.metric_names = list(self._loss_metrics)
        self._steps = 0
        self._collectors: list[Collector] = []
        self._closing = threading.Event()

    def advance(self, rounds: int, deadline: float) -> list[Report]:
        if not self._collectors:
            self._start()
        self._totals = self._place(self._devices.replicate(zero_totals(self._loss_metrics)))
        tallies = []
        with contextlib.suppress(Stopped):
            for _ in range(rounds):
                tallies.append(self._round())
                if time.monotonic() > deadline:
                    break
        episodes = []
        if tallies:
            rows = Tally(*map(np.concatenate, zip(*tallies, strict=True)))
            # Other processes step as well, at very nearly our rate.
            episodes = finished(rows._replace(valid=rows.valid * jax.process_count()), self._steps)
        scalars = self._devices.first(status(self._state, self._totals))
        result = report(scalars, episodes, **self._own_metrics())
        self._steps = result.steps
        capped = [e._replace(env_steps=min(e.env_steps, result.steps)) for e in episodes]
        return [result._replace(episodes=capped)]

    def snapshot(self, member: int) -> Snapshot:
        learner = jax.tree.map(np.array, self._devices.first(self._state))
        return Snapshot(learner, None, self._memory)

    def restore(self, snapshots: Sequence[Snapshot], fill: Fill) -> None:
        self._state = self._place(self._devices.replicate(snapshots[0].learner))
        self._memory = fill(snapshots, self._memory)
        self._steps = int(snapshots[0].learner.train.steps)

    def close(self) -> None:
        self._closing.set()
        for collector in self._collectors:
            collector.env.close()
        del self._memory

    def _start(self) -> None:
        self._collectors = self._crew.start(
            self._agent, self._policy(), self._length, self._steps, self._closing
        )

    def _round(self) -> Tally:
        return self._learn_from(self._collectors[0].collect(self._policy()))

    def _learn_from(self, collected: Collected) -> Tally:
        trajectory = self._devices.split_trajectory(collected.trajectory)
        self._state, self._memory, self._totals = self._learn(
            self._state, self._memory, self._totals, trajectory
        )
        return collected.tallies

    def _policy(self) -> Policy:
        return self._devices.first(self._state.train.policy)

    def _own_metrics(self) -> dict[str, tuple[float, float]]:
        return {}
