"""The host's side of the learner: it holds the state, and calls the programs without waiting.

`begin` hands a trajectory over, each `go_on` gives the device some of the work, and `finish` gives
it the rest. A device runs its programs in order, so an action waits for whatever was called before
it. That is why a long round is cut into slices, one for each step of the environments.
"""

from typing import Any

import jax
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import Policy
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.replay.buffer import ReplayState
from jaxrl_book.runners import stacks
from jaxrl_book.runners.devices import Devices
from jaxrl_book.runners.host_replay import HostObservations
from jaxrl_book.runners.learner import Learner, LearnerState, Totals


def start_learning(
    agent: Agent, learner: Learner, devices: Devices, seed: int, overlaps: bool
) -> "Learning":
    slices = min(learner.round_length(agent), learner.most_owed(agent)) if overlaps else 1
    if learner.obs_on_host:
        return FetchedLearning(agent, learner, devices, seed, slices)
    if slices > 1:
        return SlicedLearning(agent, learner, devices, seed, slices)
    return Learning(agent, learner, devices, seed)


class Learning:
    """A round is one call."""

    totals: Totals

    def __init__(self, agent: Agent, learner: Learner, devices: Devices, seed: int) -> None:
        self._agent, self._learner, self._devices = agent, learner, devices
        key = devices.replicate(np.array([0, seed], np.uint32))
        self.state, self.kept = devices.compile_init(self._init_program)(key)
        self._learn = devices.compile(self._learn_program, donate=(0, 1, 2, 3))
        self._place = devices.compile(lambda tree: tree)
        self._stack: Any = None
        self._trajectory: Trajectory | None = None

    @property
    def policy(self) -> Policy:
        """Good until the next call that learns."""
        return self._devices.first(self.state.train.policy)

    def place(self, tree: Any) -> Any:
        """A copy on every device, laid out as the programs' own outputs are."""
        return self._place(self._devices.replicate(tree))

    def expect(self, first_stacks: list[Any]) -> None:
        """Take the frame stacks with which the actors' first trajectories start."""
        if stacks.is_stacked(self._learner.spec):
            self._stack = self._place(self._devices.split(np.concatenate(first_stacks)))

    def begin(self, trajectory: Trajectory) -> None:
        self._trajectory = trajectory

    def go_on(self) -> bool:
        """Whether there was anything left to do."""
        if self._trajectory is None:
            return False
        self.state, self.kept, self.totals, self._stack = self._learn(
            self.state, self.kept, self.totals, self._stack, self._upload(self._trajectory)
        )
        self._trajectory = None
        return True

    def finish(self) -> None:
        while self.go_on():
            continue

    def everything_kept(self) -> Any:
        """What a checkpoint holds, wherever it lives."""
        return self.kept

    def restore(self, state: LearnerState, everything_kept: Any) -> None:
        self.state, self.kept = self.place(state), everything_kept

    def close(self) -> None:
        del self.kept

    def _upload(self, trajectory: Trajectory) -> Trajectory:
        return self._devices.split_trajectory(stacks.to_upload(self._learner.spec, trajectory))

    def _init_program(self, key: jax.Array) -> tuple[LearnerState, Any]:
        state = self._learner.init(self._agent, jax.random.split(key)[0])
        return state, self._learner.nothing_kept(self._agent, state.train)

    def _learn_program(
        self, state: LearnerState, kept: Any, totals: Totals, stack: Any, uploaded: Trajectory
    ) -> Any:
        stack, trajectory = stacks.unfold(stack, uploaded)
        return *self._learner.learn(self._agent, state, kept, totals, trajectory), stack


class SlicedLearning(Learning):
    """For replay: one call stores the trajectory, and at most `slices` more make the updates."""

    def __init__(
        self, agent: Agent, learner: Learner, devices: Devices, seed: int, slices: int
    ) -> None:
        super().__init__(agent, learner, devices, seed)
        self._per_slice = -(-learner.most_owed(agent) // slices)
        self._slices, self._left = -(-learner.most_owed(agent) // self._per_slice), 0
        self._warmup_left = learner.replay(agent).needs.warmup
        self._store = devices.compile(self._store_program, donate=(0, 1, 2))
        self._repay = devices.compile(self._repay_program, donate=(0, 1, 2, 3))

    def begin(self, trajectory: Trajectory) -> None:
        self.state, self.kept, self._stack, self._owed, self._drawn = self._store(
            self.state, self.kept, self._stack, self._upload(trajectory)
        )
        # Not every row is a step, so this is never late. The device has the exact count.
        self._warmup_left -= len(trajectory.action) * self._learner.streams
        self._left = self._slices if self._warmup_left <= 0 else 0

    def go_on(self) -> bool:
        if not self._left:
            return False
        self._left -= 1
        self.state, self.kept, self.totals, self._owed = self._repay(
            self.state, self.kept, self.totals, self._owed, self._next_fetched()
        )
        return True

    def restore(self, state: LearnerState, everything_kept: Any) -> None:
        super().restore(state, everything_kept)
        self._warmup_left -= int(state.train.steps)

    def _next_fetched(self) -> Any:
        return None

    def _draw_ahead(self, state: LearnerState, kept: ReplayState) -> Any:
        return None

    def _store_program(
        self, state: LearnerState, kept: ReplayState, stack: Any, uploaded: Trajectory
    ) -> Any:
        stack, trajectory = stacks.unfold(stack, uploaded)
        state, kept, owed = self._learner.store(self._agent, state, kept, trajectory)
        return state, kept, stack, owed, self._draw_ahead(state, kept)

    def _repay_program(
        self, state: LearnerState, kept: ReplayState, totals: Totals, owed: jax.Array, fetched: Any
    ) -> Any:
        most = self._per_slice
        after = self._learner.repay(self._agent, state, kept, totals, owed, most, fetched)
        return *after, owed - most


class FetchedLearning(SlicedLearning):
    """Replay's observations are in host memory. The device draws a whole round's batches at once,
    and a thread fetches them ahead of the slices that need them."""

    def __init__(
        self, agent: Agent, learner: Learner, devices: Devices, seed: int, slices: int
    ) -> None:
        super().__init__(agent, learner, devices, seed, slices)
        self._obs = HostObservations(learner.replay(agent), learner.local_streams, devices)

    def begin(self, trajectory: Trajectory) -> None:
        super().begin(trajectory)
        self._obs.add(trajectory.timestep.obs)
        if self._left:
            self._obs.fetch(self._drawn)

    def everything_kept(self) -> ReplayState:
        return _with_obs(self.kept, self._obs.rows)

    def restore(self, state: LearnerState, everything_kept: ReplayState) -> None:
        super().restore(state, _with_obs(everything_kept, None))  # `rows` was filled in place
        self._obs.cursor = int(self._devices.first(self.kept.ring.cursor)[0])

    def close(self) -> None:
        super().close()
        self._obs.close()

    def _next_fetched(self) -> Any:
        return self._obs.next_slice()

    def _draw_ahead(self, state: LearnerState, kept: ReplayState) -> Any:
        count = self._slices * self._per_slice
        draws = self._learner.draw_ahead(self._agent, state, kept, count)
        drawn = draws, jax.vmap(self._learner.replay(self._agent).span)(draws.slots)
        return jax.tree.map(lambda x: x.reshape(self._slices, -1, *x.shape[1:]), drawn)


def _with_obs(kept: ReplayState, obs: Any) -> ReplayState:
    rows = kept.ring.rows | {"timestep": kept.ring.rows["timestep"].replace(obs=obs)}
    return kept.replace(ring=kept.ring.replace(rows=rows))
