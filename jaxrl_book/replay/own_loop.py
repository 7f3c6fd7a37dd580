"""Replay for a loop of your own: one kind for an unbroken stream, one for separate transitions.

Both are frozen descriptions with pure methods. Donate the state, or carry it through a `scan`, and
add before you sample: XLA then updates it in place.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.core.experience import Priorities, Replayed
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.stream import Batch, Trajectory
from jaxrl_book.errors import InputError, require
from jaxrl_book.replay import priorities, sum_tree
from jaxrl_book.replay.buffer import Replay, ReplayState, Slots
from jaxrl_book.replay.ring import Ring, read
from jaxrl_book.settings.parsing import count
from jaxrl_book.shapes import array, expect, require_key


@dataclass(frozen=True)
class StreamReplay:
    """Windows of `length` steps from the last `capacity` steps of B environments together.

    Each trajectory must start on the row where the one before it ended. An observation is stored
    once, and of an Atari stack only the newest frame. With a `stride`, every trajectory has that
    many steps, windows start where trajectories do, and they come with the carry.
    """

    spec: Spec
    capacity: int
    length: int = 1
    priorities: Priorities | None = None
    stride: int | None = None

    def __post_init__(self) -> None:
        _check_fields(self, "capacity", "length")
        if self.stride is not None:
            _check_fields(self, "stride")

    def init(self, example: Trajectory | Batch) -> ReplayState:
        """An empty replay for trajectories like `example`, [T + 1, B]. It is not added."""
        example = self._stream(example)
        return self._replay(*example.action.shape[:2]).empty(example)

    def add(self, state: ReplayState, trajectory: Trajectory | Batch) -> ReplayState:
        """Add a trajectory [T + 1, B]. T may differ from call to call."""
        trajectory, streams = self._stream(trajectory), len(_checked(state).ring.cursor)
        time = len(trajectory.action)
        expect("reward", trajectory.timestep.reward, (time + 1, streams))
        _expect_extras(trajectory, state.ring.rows["extras"])
        if (trajectory.timestep.action_mask is None) != (
            state.ring.rows["timestep"].action_mask is None
        ):
            raise InputError("give action_mask always or never, in the example for init too")
        return self._replay(time, streams).add(state, trajectory)

    def ready(self, state: ReplayState) -> jax.Array:
        """Whether a whole window is there to be sampled."""
        return self._of(state).ready(state)

    def sample(
        self, state: ReplayState, key: jax.Array, size: int, progress: Any = 0.0
    ) -> tuple[Batch, Slots]:
        """A batch [length + 1, size], and where it lies. `progress`, 0 to 1, anneals beta."""
        _require_ready(self.ready(state))
        return self._of(state).sample(state, require_key(key), count("size", size), progress)

    def reprioritize(self, state: ReplayState, slots: Slots, errors: Any) -> ReplayState:
        """`errors` [size] are the sizes of a sample's errors, such as `info.priorities`."""
        return self._of(state).reprioritize(state, slots, _errors(errors, slots))

    def _of(self, state: ReplayState) -> Replay:
        return self._replay(1, len(_checked(state).ring.cursor))

    def _replay(self, time: int, streams: int) -> Replay:
        needs = Replayed(self.length, self.capacity, 1, 0, 1, 1, 1, self.stride, self.priorities)
        return Replay.sized(needs, self.spec, streams, time)

    def _stream(self, given: Trajectory | Batch) -> Trajectory:
        trajectory = _trajectory(given, self.spec)
        if trajectory.is_separate.value:
            raise InputError("these are separate transitions, not a stream; use TransitionReplay")
        return trajectory


@dataclass(frozen=True)
class TransitionReplay:
    """The last `capacity` samples that were added, each whole and unrelated to the others.

    A sample is one column of a batch: a transition from `Batch.from_transitions`, or any window.
    """

    spec: Spec
    capacity: int
    priorities: Priorities | None = None

    def __post_init__(self) -> None:
        _check_fields(self, "capacity")

    def init(self, example: Batch | Trajectory) -> ReplayState:
        """An empty replay for samples like the columns of `example`. It is not added."""
        ring = Ring.empty(jax.tree.map(lambda x: x[0], self._rows(example)), self.capacity)
        if self.priorities is None:
            return ReplayState(ring, None, None, None)
        return ReplayState(ring, None, sum_tree.empty(1, self.capacity), jnp.ones(1, jnp.float32))

    def add(self, state: ReplayState, batch: Batch | Trajectory) -> ReplayState:
        """Add the B columns of a batch [T + 1, B]. B may differ from call to call."""
        rows, stored = self._rows(batch), _checked(state).ring.rows
        if (size := len(rows["weight"])) > self.capacity:
            raise InputError(f"{size:,} samples do not fit a capacity of {self.capacity:,}")
        shapes = [jax.tree.map(lambda x: x.shape[2:], tree) for tree in (rows, stored)]
        if shapes[0] != shapes[1]:
            raise InputError(f"a sample is {shapes[0]}, but the example for init was {shapes[1]}")
        tree, index = state.tree, (state.ring.cursor + jnp.arange(size)) % self.capacity
        if tree is not None and state.max_priority is not None:
            tree = sum_tree.assign(tree, 0 * index, index, state.max_priority)
        return state.replace(ring=state.ring.append(rows), tree=tree)

    def ready(self, state: ReplayState) -> jax.Array:
        """Whether anything has been added."""
        return _checked(state).ring.size[0] > 0

    def sample(
        self, state: ReplayState, key: jax.Array, size: int, progress: Any = 0.0
    ) -> tuple[Batch, Slots]:
        """A batch [T + 1, size], and where it lies. `progress`, 0 to 1, anneals beta."""
        _require_ready(self.ready(state))
        key, size = require_key(key), count("size", size)
        if self.priorities is None or state.tree is None:
            index = jax.random.randint(key, (size,), 0, state.ring.size[0])
            stream, weight = 0 * index, jnp.ones(size, jnp.float32)
        else:
            stream, index, weight = priorities.sample(
                self.priorities, state.tree, key, size, progress, None
            )
        rows = read(state.ring.rows, stream, index)
        timestep, action, extras = jax.tree.map(lambda x: x.swapaxes(0, 1), rows["steps"])
        trajectory = Trajectory(timestep, action, extras, rows["carry"]).as_separate()
        return Batch(trajectory, weight * rows["weight"]), Slots(stream, index)

    def reprioritize(self, state: ReplayState, slots: Slots, errors: Any) -> ReplayState:
        """`errors` [size] are the sizes of a sample's errors, such as `info.priorities`."""
        return _checked(state).reprioritized(self.priorities, slots, _errors(errors, slots))

    def _rows(self, given: Batch | Trajectory) -> dict[str, Any]:
        """[B, 1, ...]: each sample is one row of the ring's one stream."""
        t = _trajectory(given, self.spec)
        steps = jax.tree.map(lambda x: x.swapaxes(0, 1), (t.timestep, t.action, t.extras))
        weight = (given if isinstance(given, Batch) else Batch.of(t)).weight
        rows = {"steps": steps, "carry": t.carry, "weight": weight}
        return jax.tree.map(lambda x: x[:, None], rows)


def _check_fields(replay: Any, *counts: str) -> None:
    require("spec", replay.spec, Spec, "a Spec, as from env_spec or Spec.vector")
    require("priorities", replay.priorities, Priorities | None, "Priorities(...) or None")
    vars(replay).update({name: count(name, getattr(replay, name)) for name in counts})


def _checked(state: ReplayState) -> ReplayState:
    return require("state", state, ReplayState, "what init or add returned")


def _trajectory(given: Any, spec: Spec) -> Trajectory:
    """Checked, and in the spec's types whatever the caller's were."""
    require("the data", given, Batch | Trajectory, "a Batch or a Trajectory")
    batch = given if isinstance(given, Batch) else Batch.of(given)
    batch.check(spec)
    t = jax.tree.map(jnp.asarray, batch.trajectory)
    obs = jax.tree.map(lambda part, x: x.astype(part.dtype), spec.observation, t.timestep.obs)
    timestep = t.timestep.replace(obs=obs, reward=t.timestep.reward.astype(jnp.float32))
    return t.replace(timestep=timestep, action=t.action.astype(spec.action.dtype))


def _expect_extras(trajectory: Trajectory, stored: dict[str, Any]) -> None:
    if set(trajectory.extras) != set(stored):
        raise InputError(f"extras has {sorted(trajectory.extras)}; expected {sorted(stored)}")


def _errors(errors: Any, slots: Slots) -> jax.Array:
    require("slots", slots, Slots, "what sample returned beside the batch")
    return jnp.abs(expect("errors", array("errors", errors), slots.slot.shape))


def _require_ready(ready: jax.Array) -> None:
    if not isinstance(ready, jax.core.Tracer) and not ready:
        raise InputError("there is nothing to sample yet; add more first, and ask ready(state)")
