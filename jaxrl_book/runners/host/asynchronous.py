"""The asynchronous runner: worker threads compute gradients, and the owner applies them in turn."""

import functools
import queue
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend.devices import Devices, compile_here
from jaxrl_book.core.state import TrainState
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.runners import stale
from jaxrl_book.runners.base import Fill, Saved, Snapshot
from jaxrl_book.runners.episodes import Tally
from jaxrl_book.runners.host import stacks
from jaxrl_book.runners.host.actor_pool import ActorPool
from jaxrl_book.runners.host.threads import ThreadedRunner, Workers
from jaxrl_book.runners.learn_step import LearnStep


class AsynchronousRunner(ThreadedRunner):
    """A round is one worker's gradient, so `learner` describes one worker.

    Gradients are applied as they arrive, or with `lockstep` in a fixed order. Nothing is donated,
    because workers go on reading the states that they were given. Several `devices` share out the
    workers: averaging gradients over them would make the agent synchronous.
    """

    def __init__(
        self,
        agent: Agent,
        learner: LearnStep,
        actor_pool: ActorPool,
        devices: Devices,
        metrics: list[str],
        lockstep: bool,
    ) -> None:
        super().__init__(agent, learner, actor_pool, Devices(), metrics)
        self._homes = jax.local_devices()[: devices.local]
        self.metric_names += ["actor_wait", "learner_wait"]

        def compute(
            train: TrainState, trajectory: Trajectory, buffer_state: Any, key: jax.Array
        ) -> tuple[stale.Gradient, Any, jax.Array]:
            (stack, previous), (key, loss_key) = buffer_state, jax.random.split(key)
            stack, trajectory = stacks.unfold(stack, trajectory)
            gradient, previous = stale.compute(agent, train, trajectory, previous, loss_key)
            return gradient, (stack, previous), key

        self._compute = compile_here(compute)
        self._apply = compile_here(functools.partial(stale.apply, agent))
        self._statistics = [
            stale.own_statistics(agent, self._driver.state.train)
        ] * actor_pool.actors
        self._inboxes: list[Any] = [queue.SimpleQueue() for _ in range(actor_pool.actors)]
        one_for_all: Any = queue.SimpleQueue()
        self._outboxes: list[Any] = [
            queue.SimpleQueue() if lockstep else one_for_all for _ in self._inboxes
        ]
        self._turn = 0
        self._workers = Workers(actor_pool.actors, self._work, actor_pool.stop, self._closing)

    def snapshot(self, member: int) -> Snapshot:
        return jax.device_get(Snapshot(self._driver.state, self._statistics, None))

    def restore(self, saved: Sequence[Saved], fill: Fill) -> None:
        super().restore(saved, lambda _, empty: empty)
        self._statistics = jax.device_put(saved[0].actors)

    def _start(self) -> None:
        super()._start()
        seeds = np.random.SeedSequence([self._actor_pool.seed, self._steps])
        self._keys = list(seeds.generate_state(2 * self._actor_pool.actors).reshape(-1, 2))
        self._buffer_states = [(c.first_stack, self._driver.buffer_state) for c in self._collectors]
        for inbox in self._inboxes:
            inbox.put(self._driver.state.train)
        self._workers.start()

    def _work(self, index: int) -> None:
        train = self._moved(self._workers.take(self._inboxes[index], index), index)
        trajectory, tallies = self._collectors[index].collect(jax.tree.leaves(train.policy))
        gradient, self._buffer_states[index], self._keys[index] = self._compute(
            train,
            stacks.to_upload(self._learner.spec, trajectory),
            self._buffer_states[index],
            self._keys[index],
        )
        self._outboxes[index].put((index, self._moved(gradient, 0), tallies))

    def _moved(self, tree: Any, worker: int) -> Any:
        """On that worker's device. The owner shares the first worker's."""
        homes = self._homes
        return tree if len(homes) == 1 else jax.device_put(tree, homes[worker % len(homes)])

    def _round(self) -> Tally:
        index, gradient, tallies = self._workers.take(self._outboxes[self._turn])
        self._turn = (self._turn + 1) % len(self._outboxes)
        driver = self._driver
        driver.state, driver.totals, self._statistics[index] = self._apply(
            driver.state, driver.totals, gradient, self._statistics[index]
        )
        self._inboxes[index].put(self._driver.state.train)
        return tallies
