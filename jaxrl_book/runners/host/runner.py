"""The host runner: a Python loop round a jitted `act` and a donated learn step.

On an accelerator, an agent with replay learns from each trajectory while the next is collected.
An on-policy agent cannot: its next trajectory must come from the policy that it is learning.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend import platform
from jaxrl_book.backend.devices import Devices, fetch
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
from jaxrl_book.runners.episodes import Tally, finished
from jaxrl_book.runners.host.actor_pool import ActorPool
from jaxrl_book.runners.host.collector import Collector, Gathered, Stopped
from jaxrl_book.runners.host.learner_driver import make_driver
from jaxrl_book.runners.learn_step import LearnStep


class HostRunner(Runner):
    def __init__(
        self,
        agent: Agent,
        learner: LearnStep,
        actor_pool: ActorPool,
        devices: Devices,
        metrics: list[str],
    ) -> None:
        self._agent, self._learner, self._actor_pool, self._devices = (
            agent,
            learner,
            actor_pool,
            devices,
        )
        self._length = learner.round_length(agent)
        self.steps_per_round = self._length * learner.streams
        self._overlaps = not platform.is_cpu() and agent.experience.replay is not None
        self._driver = make_driver(agent, learner, devices, actor_pool.seed, self._overlaps)
        self._loss_metrics, self.metric_names = metrics, list(metrics)
        self._waiting: Gathered | None = None
        self._caller = ThreadPoolExecutor(1, "learn")
        self._steps = 0
        self._collectors: list[Collector] = []
        self._closing = threading.Event()

    def advance(self, rounds: int, deadline: float) -> list[Report]:
        if not self._collectors:
            self._start()
        driver = self._driver
        driver.totals = driver.place(zero_totals(self._loss_metrics))
        tallies = []
        with contextlib.suppress(Stopped):
            for _ in range(rounds):
                tallies.append(self._round())
                if time.monotonic() > deadline:
                    break
        episodes = []
        if tallies:
            rows = jax.tree.map(lambda *xs: np.concatenate(xs), *tallies)
            # Other processes step as well, at very nearly our rate.
            episodes = finished(rows._replace(valid=rows.valid * jax.process_count()), self._steps)
        scalars = fetch(self._devices.first(status(driver.state, driver.totals)))
        result = report(scalars, episodes, **self._own_metrics())
        self._steps = result.steps
        capped = [e._replace(env_steps=min(e.env_steps, result.steps)) for e in episodes]
        return [result._replace(episodes=capped)]

    def snapshot(self, member: int) -> Snapshot:
        learner = jax.tree.map(np.array, self._devices.first(self._driver.state))
        return Snapshot(learner, None, self._driver.whole_buffer())

    def restore(self, saved: Sequence[Saved], fill: Fill) -> None:
        self._driver.restore(saved[0].learner, fill(saved, self._driver.whole_buffer()))
        self._steps = int(saved[0].learner.train.steps)

    def close(self) -> None:
        self._closing.set()
        self._caller.shutdown()
        for collector in self._collectors:
            collector.env.close()
        self._driver.close()

    def _start(self) -> None:
        policy = self._driver.state.train.policy
        self._collectors = self._actor_pool.start(
            self._agent, policy, self._length, self._steps, self._closing
        )
        self._driver.expect([collector.first_stack for collector in self._collectors])

    def _round(self) -> Tally:
        driver, collector = self._driver, self._collectors[0]
        gathered, self._waiting = self._waiting or collector.gather(driver.policy_arrays), None
        tallies: list[Tally] = []

        def begin_once() -> None:
            if not tallies:
                collected = collector.assemble(gathered)
                tallies.append(collected.tallies)
                driver.begin(collected.trajectory)

        def go_on() -> list[Any]:
            begin_once()
            driver.go_on()
            return driver.policy_arrays

        if self._overlaps:
            with contextlib.suppress(Stopped):
                self._waiting = collector.gather(
                    driver.policy_arrays, lambda: self._while_stepping(go_on)
                )
        begin_once()
        driver.finish()
        return tallies[0]

    def _while_stepping(self, work: Callable[[], list[Any]]) -> Callable[[], list[Any]]:
        """Even a call that does not wait takes time, which a simulator outside Python can share."""
        if self._collectors[0].env.releases_interpreter:
            return self._caller.submit(work).result
        newer = work()
        return lambda: newer

    def _own_metrics(self) -> dict[str, tuple[float, float]]:
        return {}
