"""Windows of experience from a ring, drawn uniformly or by priority.

Windows start on a grid of slots, `stride` rows apart. A slot's age is how many slots it lies
behind the cursor: the youngest windows are not complete yet, and the oldest have lost the frames
that their first stack needs, so only a range of ages can be drawn.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_book.backend import loops
from jaxrl_book.core.experience import Priorities, Replayed
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.stream import Batch, Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.replay import frames, priorities, sum_tree
from jaxrl_book.replay.ring import Ring, read

# At least half of all rows are transitions, so this many redraws all fail once in 2^32 samples.
_MAX_REDRAWS = 32


class ReplayState(struct.PyTreeNode):
    ring: Ring
    carries: Ring | None
    tree: sum_tree.Tree | None
    max_priority: jax.Array | None
    outlives_goals: Any = None  # for each stream; see hindsight.py

    def reprioritized(self, rule: Priorities | None, slots: "Slots", errors: Any) -> "ReplayState":
        if rule is None or self.tree is None or self.max_priority is None:
            return self
        tree, largest = priorities.renew(rule, self.tree, *slots, errors)
        return self.replace(tree=tree, max_priority=jnp.maximum(self.max_priority, largest))


class Slots(NamedTuple):
    stream: jax.Array
    slot: jax.Array


class SampledSlots(NamedTuple):
    """Which windows make up a batch, and their importance weights."""

    slots: Slots
    weight: jax.Array


@dataclass(frozen=True)
class Replay:
    """Donate the state, and add before you sample: XLA then updates the ring in place.

    Without `holds_obs`, the observations are kept elsewhere, and `batch` must be handed them.
    """

    needs: Replayed
    spec: Spec
    rows_per_stream: int
    holds_obs: bool = True

    @classmethod
    def sized(
        cls, needs: Replayed, spec: Spec, streams: int, rows_per_add: int, holds_obs: bool = True
    ) -> "Replay":
        """Share the capacity among `streams`, each added to `rows_per_add` rows at a time."""
        stride = needs.stride or 1
        replay = cls(needs, spec, needs.capacity // (streams * stride) * stride, holds_obs)
        slots = replay._youngest + -(-(rows_per_add + frames.history(spec)) // stride)
        if replay.rows_per_stream < slots * stride:
            raise InputError(
                f"replay_capacity must be at least {slots * stride * streams:,} to hold windows of "
                f"{needs.length} step(s) from {streams} environment(s), not {needs.capacity:,}"
            )
        return replay

    def empty(self, example: Trajectory) -> ReplayState:
        row = jax.tree.map(lambda x: x[0], self._rows(example))
        streams, carries = example.action.shape[1], None
        if self.needs.stride:
            carries = Ring.empty(example.carry, self._slots)
        tree, max_priority = None, None
        if self.needs.priorities:
            tree, max_priority = (
                sum_tree.empty(streams, self._slots),
                jnp.ones(streams, jnp.float32),
            )
        return ReplayState(Ring.empty(row, self.rows_per_stream), carries, tree, max_priority)

    def add(self, state: ReplayState, trajectory: Trajectory) -> ReplayState:
        """Store all but the last timestep, which comes again as the next trajectory's first."""
        state = state.replace(ring=state.ring.append(self._rows(trajectory)))
        if state.carries is not None:
            if len(trajectory.action) != self._stride:
                raise InputError(f"action must have {self._stride} steps, one per stored carry")
            carry = jax.tree.map(lambda x: x[None], trajectory.carry)
            state = state.replace(carries=state.carries.append(carry))
        if state.tree is None or state.max_priority is None:
            return state

        added = jnp.arange(len(trajectory.action) // self._stride)[:, None]
        age = jnp.concatenate([self._youngest + added, self._oldest_ever + 1 + added])
        slots = self._at_age(state, jnp.arange(len(state.max_priority)), age)
        fresh = (age <= self._oldest(state)) & self._trainable(state, slots)
        priority = jnp.where(fresh, state.max_priority.max(), 0.0)
        return state.replace(tree=sum_tree.assign(state.tree, *slots, priority))

    def ready(self, state: ReplayState) -> jax.Array:
        return self._oldest(state) >= self._youngest

    def sample(
        self,
        state: ReplayState,
        key: jax.Array,
        size: int,
        progress: jax.Array | float = 0.0,
        axis_name: str | None = None,
    ) -> tuple[Batch, Slots]:
        sampled = self.sample_slots(state, key, size, progress, axis_name)
        return self.batch(state, sampled), sampled.slots

    def sample_slots(
        self,
        state: ReplayState,
        key: jax.Array,
        size: int,
        progress: jax.Array | float = 0.0,
        axis_name: str | None = None,
    ) -> SampledSlots:
        """`progress`, from 0 to 1, anneals the importance exponent."""
        if state.tree is None or (rule := self.needs.priorities) is None:
            return SampledSlots(self._uniform(state, key, size), jnp.ones(size, jnp.float32))
        stream, slot, weight = priorities.sample(rule, state.tree, key, size, progress, axis_name)
        return SampledSlots(Slots(stream, slot), weight)

    def span(self, slots: Slots) -> jax.Array:
        """[size, rows]: where the observations lie that each window is rebuilt from."""
        offsets = jnp.arange(-frames.history(self.spec), self.needs.length + 1)
        return (slots.slot[:, None] * self._stride + offsets) % self.rows_per_stream

    def batch(self, state: ReplayState, sampled: SampledSlots, spans: Any = None) -> Batch:
        """`spans` holds the observations at `span(sampled.slots)`, if the ring does not."""
        slots, steps = sampled.slots, jnp.arange(self.needs.length + 1)[:, None]
        rows, stored = state.ring.rows, state.ring.rows["timestep"]
        row = slots.slot * self._stride + steps
        source, at = (stored.obs, stored.first, slots.stream), row
        if not self.holds_obs:
            first = read(stored.first, slots.stream[:, None], self.span(slots))
            source = spans, first, jnp.arange(len(first))
            at = jnp.broadcast_to(frames.history(self.spec) + steps, row.shape)
        # In two parts, so that XLA gathers only the first and last of an n-step window.
        parts = (frames.rebuild(self.spec, *source, part) for part in (at[:1], at[1:]))
        obs = jax.tree.map(lambda *xs: jnp.concatenate(xs), *parts)
        timestep = read(stored.replace(obs=None), slots.stream, row).replace(obs=obs)
        action, extras = read((rows["action"], rows["extras"]), slots.stream, row[:-1])
        carry = {} if state.carries is None else read(state.carries.rows, *slots)
        return Batch(Trajectory(timestep, action, extras, carry), sampled.weight)

    def reprioritize(self, state: ReplayState, slots: Slots, errors: Any) -> ReplayState:
        return state.reprioritized(self.needs.priorities, slots, errors)

    @property
    def _stride(self) -> int:
        return self.needs.stride or 1

    @property
    def _slots(self) -> int:
        return self.rows_per_stream // self._stride

    @property
    def _youngest(self) -> int:
        return -(-(self.needs.length + 1) // self._stride)

    @property
    def _oldest_ever(self) -> int:
        return (self.rows_per_stream - frames.history(self.spec)) // self._stride

    def _oldest(self, state: ReplayState) -> jax.Array:
        return jnp.minimum(state.ring.size.min() // self._stride, self._oldest_ever)

    def _at_age(self, state: ReplayState, stream: jax.Array, age: jax.Array) -> Slots:
        slot = (state.ring.cursor[stream] // self._stride - age) % self._slots
        return Slots(jnp.broadcast_to(stream, slot.shape), slot)

    def _trainable(self, state: ReplayState, slots: Slots) -> jax.Array:
        """A lone transition must be valid. A sequence is masked step by step in the loss."""
        if self.needs.stride:
            return jnp.ones_like(slots.slot, bool)
        flags = state.ring.rows["timestep"].replace(obs=None, reward=None)
        return ~read(flags, *slots).last & ~read(flags.first, slots.stream, slots.slot + 1)

    def _uniform(self, state: ReplayState, key: jax.Array, size: int) -> Slots:
        streams = len(state.ring.cursor)
        choices = streams * jnp.maximum(self._oldest(state) - self._youngest + 1, 1)

        def draw(attempt: jax.Array) -> Slots:
            choice = jax.random.randint(jax.random.fold_in(key, attempt), (size,), 0, choices)
            return self._at_age(state, choice % streams, self._youngest + choice // streams)

        return loops.first_accepted(draw, lambda slots: self._trainable(state, slots), _MAX_REDRAWS)

    def _rows(self, trajectory: Trajectory) -> dict[str, Any]:
        timestep = jax.tree.map(lambda x: x[:-1], trajectory.timestep)
        obs = frames.strip(self.spec, timestep.obs) if self.holds_obs else None
        timestep = timestep.replace(obs=obs)
        return {"timestep": timestep, "action": trajectory.action, "extras": trajectory.extras}
