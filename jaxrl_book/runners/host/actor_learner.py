"""The actor-learner runner: actor threads collect while the learner, who owns replay, learns.

Each round takes one trajectory from every actor, so the learn step is the host runner's and the
ratio of samples to inserts holds exactly. An actor needs a ticket for each trajectory, and gets
one back per round: that bounds its queue, and how far its policy can lag.
"""

import contextlib
import functools
import queue
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend import platform
from jaxrl_book.backend.devices import Devices
from jaxrl_book.runners.episodes import Tally
from jaxrl_book.runners.host.actor_pool import ActorPool
from jaxrl_book.runners.host.collector import Collected, Stopped, WhileStepping
from jaxrl_book.runners.host.threads import ThreadedRunner, Workers
from jaxrl_book.runners.learn_step import LearnStep

# Actors must not hold the learner's own buffers, which its next step overwrites.
_copy = jax.jit(lambda tree: jax.tree.map(jnp.copy, tree))


class ActorLearnerRunner(ThreadedRunner):
    """With `max_lag` 0, actors and learner take turns, and the run is deterministic."""

    def __init__(
        self,
        agent: Agent,
        learner: LearnStep,
        actor_pool: ActorPool,
        devices: Devices,
        metrics: list[str],
        max_lag: int,
    ) -> None:
        super().__init__(agent, learner, actor_pool, devices, metrics)
        self.metric_names += ["policy_lag", "actor_wait", "learner_wait"]
        self._max_lag, self._rounds = max_lag, 0
        self._lags: list[int] = []
        self._tickets: list[Any] = [queue.SimpleQueue() for _ in range(actor_pool.actors)]
        self._outboxes: list[Any] = [queue.SimpleQueue() for _ in range(actor_pool.actors)]
        # A slice is called once every actor has asked for its action, so that none waits behind it.
        self._is_paced = self._overlaps and max_lag > 0
        self._ticks: list[Any] = [queue.SimpleQueue() for _ in range(actor_pool.actors)]
        self._tick: list[WhileStepping | None] = [None] * actor_pool.actors
        self._workers = Workers(actor_pool.actors, self._act, actor_pool.stop, self._closing)

    def _start(self) -> None:
        super()._start()
        self._publish(tickets=1 + self._max_lag)
        self._workers.start()

    def _act(self, index: int) -> None:
        self._workers.take(self._tickets[index], index)
        version, policy = self._published
        collected = self._collectors[index].collect(policy, self._tick[index])
        if self._is_paced:  # from the second trajectory on, there is work to pace
            self._tick[index] = functools.partial(self._ticks[index].put, None)
        self._outboxes[index].put((version, collected))

    def _round(self) -> Tally:
        versions, parts = zip(*map(self._workers.take, self._outboxes), strict=True)
        self._lags += [self._rounds - version for version in versions]
        collected = Collected.side_by_side(parts)
        self._driver.begin(collected.trajectory)
        with contextlib.suppress(Stopped):
            for _ in range(self._length if self._is_paced else 0):
                for ticks in self._ticks:
                    self._workers.take(ticks)
                self._driver.go_on()
        self._driver.finish()
        self._rounds += 1
        self._publish(tickets=1)
        return collected.tallies

    def _publish(self, tickets: int) -> None:
        policy = _copy(self._driver.policy_arrays)
        if platform.is_cpu():  # the learner's time must not count as the actors'
            jax.block_until_ready(policy)
        self._published = self._rounds, policy
        for box in self._tickets * tickets:
            box.put(None)

    def _own_metrics(self) -> dict[str, tuple[float, float]]:
        lags, self._lags = self._lags, []
        return {"policy_lag": (sum(lags), len(lags))} | super()._own_metrics()
