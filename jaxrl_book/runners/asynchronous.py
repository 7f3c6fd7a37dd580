"""The asynchronous runner: worker threads compute gradients, and the owner applies them in turn."""

import functools
import queue
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import TrainState
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.runners import stacks, stale
from jaxrl_book.runners.base import Fill, Saved, Snapshot
from jaxrl_book.runners.crew import Crew
from jaxrl_book.runners.devices import Devices, compile_here
from jaxrl_book.runners.episodes import Tally
from jaxrl_book.runners.learner import Learner
from jaxrl_book.runners.threads import ThreadedRunner, Workers


class AsynchronousRunner(ThreadedRunner):
    """A round is one worker's gradient, so `learner` describes one worker.

    Gradients are applied as they arrive, or with `lockstep` in a fixed order. Nothing is donated,
    because workers go on reading the states that they were given. Several `devices` share out the
    workers: averaging gradients over them would make the agent synchronous.
    """

    def __init__(
        self,
        agent: Agent,
        learner: Learner,
        crew: Crew,
        devices: Devices,
        metrics: list[str],
        lockstep: bool,
    ) -> None:
        super().__init__(agent, learner, crew, Devices(), metrics)
        self._homes = jax.local_devices()[: devices.local]
        self.metric_names += ["actor_wait", "learner_wait"]

        def compute(
            train: TrainState, trajectory: Trajectory, kept: Any, key: jax.Array
        ) -> tuple[stale.Gradient, Any, jax.Array]:
            (stack, previous), (key, loss_key) = kept, jax.random.split(key)
            stack, trajectory = stacks.unfold(stack, trajectory)
            gradient, previous = stale.compute(agent, train, trajectory, previous, loss_key)
            return gradient, (stack, previous), key

        self._compute = compile_here(compute)
        self._apply = compile_here(functools.partial(stale.apply, agent))
        self._statistics = [stale.own_statistics(agent, self._learning.state.train)] * crew.actors
        self._inboxes: list[Any] = [queue.SimpleQueue() for _ in range(crew.actors)]
        one_for_all: Any = queue.SimpleQueue()
        self._outboxes: list[Any] = [
            queue.SimpleQueue() if lockstep else one_for_all for _ in self._inboxes
        ]
        self._turn = 0
        self._workers = Workers(crew.actors, self._work, crew.stop, self._closing)

    def snapshot(self, member: int) -> Snapshot:
        return jax.device_get(Snapshot(self._learning.state, self._statistics, None))

    def restore(self, saved: Sequence[Saved], fill: Fill) -> None:
        super().restore(saved, lambda _, empty: empty)
        self._statistics = jax.device_put(saved[0].actors)

    def _start(self) -> None:
        super()._start()
        seeds = np.random.SeedSequence([self._crew.seed, self._steps])
        self._keys = list(seeds.generate_state(2 * self._crew.actors).reshape(-1, 2))
        self._kept = [(c.first_stack, self._learning.kept) for c in self._collectors]
        for inbox in self._inboxes:
            inbox.put(self._learning.state.train)
        self._workers.start()

    def _work(self, index: int) -> None:
        train = self._moved(self._workers.take(self._inboxes[index], index), index)
        trajectory, tallies = self._collectors[index].collect(train.policy)
        gradient, self._kept[index], self._keys[index] = self._compute(
            train,
            stacks.to_upload(self._learner.spec, trajectory),
            self._kept[index],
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
        learning = self._learning
        learning.state, learning.totals, self._statistics[index] = self._apply(
            learning.state, learning.totals, gradient, self._statistics[index]
        )
        self._inboxes[index].put(self._learning.state.train)
        return tallies
