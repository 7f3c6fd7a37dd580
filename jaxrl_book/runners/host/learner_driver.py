"""The host's side of the learner: it holds the state, and calls the programs without waiting.

`begin` hands a trajectory over, each `go_on` gives the device some of the work, and `finish` gives
it the rest. A device runs its programs in order, so an action waits for whatever was called before
it. That is why a long round is cut into slices, one for each step of the environments.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend.devices import Devices
from jaxrl_book.backend.packing import Packing
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.replay.buffer import ReplayState
from jaxrl_book.replay.logged import LoggedSteps
from jaxrl_book.runners.host import stacks
from jaxrl_book.runners.host.host_replay import HostObservations
from jaxrl_book.runners.learn_step import LearnerState, LearnStep, Totals


def make_driver(
    agent: Agent, learner: LearnStep, devices: Devices, seed: int, overlaps: bool
) -> "LearnerDriver":
    slices = min(learner.round_length(agent), learner.max_updates(agent)) if overlaps else 1
    if learner.obs_on_host:
        return HostReplayDriver(agent, learner, devices, seed, slices)
    if slices > 1:
        return SlicedDriver(agent, learner, devices, seed, slices)
    if agent.experience.replay and devices.total == 1:
        return PackedDriver(agent, learner, devices, seed)
    return LearnerDriver(agent, learner, devices, seed)


class LearnerDriver:
    """A round is one call."""

    state: LearnerState
    totals: Totals

    def __init__(self, agent: Agent, learner: LearnStep, devices: Devices, seed: int) -> None:
        self._agent, self._learner, self._devices = agent, learner, devices
        key = devices.replicate(np.array([0, seed], np.uint32))
        self._data = devices.put(learner.data)
        self.state, self.buffer_state = devices.compile_init(self._init_program)(key, self._data)
        self._learn = devices.compile(self._learn_program, donate=(0, 1, 2, 3))
        self._place = devices.compile(lambda tree: tree)
        self._stack: Any = None
        self._trajectory: Trajectory | None = None

    @property
    def policy_arrays(self) -> list[Any]:
        """Good until the next call that learns. A list is quicker to pass than a `Policy`."""
        return jax.tree.leaves(self._devices.first(self.state.train.policy))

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
        self._learn_from(self._upload(self._trajectory))
        self._trajectory = None
        return True

    def finish(self) -> None:
        while self.go_on():
            continue

    def whole_buffer(self) -> Any:
        """What a checkpoint holds, wherever it lives."""
        return self.buffer_state

    def restore(self, state: LearnerState, whole_buffer: Any) -> None:
        self.state, self.buffer_state = self.place(state), whole_buffer

    def close(self) -> None:
        del self.buffer_state, self._data

    def _learn_from(self, uploaded: Trajectory) -> None:
        self.state, self.buffer_state, self.totals, self._stack = self._learn(
            self.state, self.buffer_state, self.totals, self._stack, uploaded, self._data
        )

    def _upload(self, trajectory: Trajectory) -> Trajectory:
        return self._devices.split_trajectory(stacks.to_upload(self._learner.spec, trajectory))

    def _init_program(self, key: jax.Array, data: LoggedSteps | None) -> tuple[LearnerState, Any]:
        state = self._learner.with_data(data).init(self._agent, jax.random.split(key)[0])
        return state, self._learner.empty_buffer(self._agent, state.train)

    def _learn_program(
        self,
        state: LearnerState,
        buffer_state: Any,
        totals: Totals,
        stack: Any,
        uploaded: Trajectory,
        data: LoggedSteps | None,
    ) -> Any:
        stack, trajectory = stacks.unfold(stack, uploaded)
        learner = self._learner.with_data(data)
        return *learner.learn(self._agent, state, buffer_state, totals, trajectory), stack


class PackedDriver(LearnerDriver):
    """For replay's short rounds on one device: the state goes in and out as a few flat arrays."""

    @property
    def state(self) -> LearnerState:
        return self._packing.unpack(self._packed, np)

    @state.setter
    def state(self, state: LearnerState) -> None:
        self._packing = Packing(state, part=lambda state: state.train.policy)
        self._packed = jax.device_put(self._packing.pack(state, np))

    @property
    def policy_arrays(self) -> list[Any]:
        return self._packing.leaves_of_part(self._packed)

    def _learn_from(self, uploaded: Trajectory) -> None:
        self._packed, self.buffer_state, self.totals, self._stack = self._learn(
            self._packed, self.buffer_state, self.totals, self._stack, uploaded, self._data
        )

    def _learn_program(self, packed: Any, *others: Any) -> Any:
        state, *rest = super()._learn_program(self._packing.unpack(packed, jnp), *others)
        return self._packing.pack(state, jnp), *rest


class SlicedDriver(LearnerDriver):
    """For replay: one call stores the trajectory, and at most `slices` more make the updates."""

    def __init__(
        self, agent: Agent, learner: LearnStep, devices: Devices, seed: int, slices: int
    ) -> None:
        super().__init__(agent, learner, devices, seed)
        self._per_slice = -(-learner.max_updates(agent) // slices)
        self._slices, self._left = -(-learner.max_updates(agent) // self._per_slice), 0
        self._warmup_left = learner.replay(agent).needs.warmup
        self._store = devices.compile(self._store_program, donate=(0, 1, 2))
        self._run_updates = devices.compile(self._update_program, donate=(0, 1, 2, 3))

    def begin(self, trajectory: Trajectory) -> None:
        self.state, self.buffer_state, self._stack, self._pending_updates, self._samples = (
            self._store(self.state, self.buffer_state, self._stack, self._upload(trajectory))
        )
        # Not every row is a step, so this is never late. The device has the exact count.
        self._warmup_left -= len(trajectory.action) * self._learner.streams
        self._left = self._slices if self._warmup_left <= 0 else 0

    def go_on(self) -> bool:
        if not self._left:
            return False
        self._left -= 1
        fetched = self._next_fetched()
        self.state, self.buffer_state, self.totals, self._pending_updates = self._run_updates(
            self.state, self.buffer_state, self.totals, self._pending_updates, fetched, self._data
        )
        return True

    def restore(self, state: LearnerState, whole_buffer: Any) -> None:
        super().restore(state, whole_buffer)
        self._warmup_left -= int(state.train.steps)

    def _next_fetched(self) -> Any:
        return None

    def _sample_ahead(self, state: LearnerState, buffer_state: ReplayState) -> Any:
        return None

    def _store_program(
        self, state: LearnerState, buffer_state: ReplayState, stack: Any, uploaded: Trajectory
    ) -> Any:
        stack, trajectory = stacks.unfold(stack, uploaded)
        state, buffer_state, pending_updates = self._learner.store(
            self._agent, state, buffer_state, trajectory
        )
        return state, buffer_state, stack, pending_updates, self._sample_ahead(state, buffer_state)

    def _update_program(
        self,
        state: LearnerState,
        buffer_state: ReplayState,
        totals: Totals,
        pending_updates: jax.Array,
        fetched: Any,
        data: LoggedSteps | None,
    ) -> Any:
        most = self._per_slice
        after = self._learner.with_data(data).run_updates(
            self._agent, state, buffer_state, totals, pending_updates, most, fetched
        )
        return *after, pending_updates - most


class HostReplayDriver(SlicedDriver):
    """Replay's observations are in host memory. The device samples a whole round's batches at once,
    and a thread fetches them ahead of the slices that need them."""

    def __init__(
        self, agent: Agent, learner: LearnStep, devices: Devices, seed: int, slices: int
    ) -> None:
        super().__init__(agent, learner, devices, seed, slices)
        self._obs = HostObservations(learner.replay(agent), learner.local_streams, devices)

    def begin(self, trajectory: Trajectory) -> None:
        super().begin(trajectory)
        self._obs.add(trajectory.timestep.obs)
        if self._left:
            self._obs.fetch(self._samples)

    def whole_buffer(self) -> ReplayState:
        return _with_obs(self.buffer_state, self._obs.rows)

    def restore(self, state: LearnerState, whole_buffer: ReplayState) -> None:
        super().restore(state, _with_obs(whole_buffer, None))  # `rows` was filled in place
        self._obs.cursor = int(self._devices.first(self.buffer_state.ring.cursor)[0])

    def close(self) -> None:
        super().close()
        self._obs.close()

    def _next_fetched(self) -> Any:
        return self._obs.next_slice()

    def _sample_ahead(self, state: LearnerState, buffer_state: ReplayState) -> Any:
        count = self._slices * self._per_slice
        sampled = self._learner.sample_ahead(self._agent, state, buffer_state, count)
        samples = sampled, jax.vmap(self._learner.replay(self._agent).span)(sampled.slots)
        return jax.tree.map(lambda x: x.reshape(self._slices, -1, *x.shape[1:]), samples)


def _with_obs(buffer_state: ReplayState, obs: Any) -> ReplayState:
    rows = buffer_state.ring.rows | {
        "timestep": buffer_state.ring.rows["timestep"].replace(obs=obs)
    }
    return buffer_state.replace(ring=buffer_state.ring.replace(rows=rows))
