"""Notice the first non-finite number on the device, so that the loop never waits to look."""

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_book import masked
from jaxrl_book.core.counter import Counter
from jaxrl_book.core.state import TrainState
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.errors import NO_LEGAL_ACTION

_NONE, _OBSERVATION, _REWARD, _LOSS, _STUCK = range(5)
_NAMES = {_OBSERVATION: "observation", _REWARD: "reward", _LOSS: "loss"}


class Fault(struct.PyTreeNode):
    kind: jax.Array
    step: Counter

    @classmethod
    def none(cls) -> "Fault":
        return cls(jnp.int32(_NONE), Counter.of(0))

    def check_data(
        self, trajectory: Trajectory, train: TrainState, axis_name: str | None
    ) -> "Fault":
        """`train` has not yet observed the trajectory."""
        timestep, steps, spec = trajectory.timestep, train.steps, train.spec
        floats = [x for x in jax.tree.leaves(timestep.obs) if x.dtype != jnp.uint8]
        bad_obs = sum((_bad_rows(x) for x in floats), jnp.zeros(len(timestep.reward), jnp.int32))
        bad_obs, bad_reward, counts = masked.total(
            (bad_obs, _bad_rows(timestep.reward), trajectory.valid.sum(1)), axis_name
        )
        bad = bad_obs + bad_reward > 0
        row = bad.argmax()
        step = steps + jnp.where(jnp.arange(len(counts)) < row, counts, 0).sum()
        fault = self._first(bad.any(), jnp.where(bad_obs[row] > 0, _OBSERVATION, _REWARD), step)
        if timestep.action_mask is None:
            return fault
        stuck = masked.total(timestep.is_stuck(spec).sum(), axis_name)
        return fault._first(stuck > 0, _STUCK, steps)

    def check_loss(self, loss: jax.Array, steps: Counter) -> "Fault":
        return self._first(~jnp.isfinite(loss), _LOSS, steps)

    def message(self) -> str | None:
        if int(self.kind) == _NONE:
            return None
        if int(self.kind) == _STUCK:
            return f"{NO_LEGAL_ACTION}, soon after step {int(self.step)}"
        return f"non-finite {_NAMES[int(self.kind)]} (NaN or infinity) at step {int(self.step)}"

    def _first(self, found: jax.Array, kind: jax.Array | int, step: Counter) -> "Fault":
        new, candidate = found & (self.kind == _NONE), Fault(jnp.int32(kind), step)
        return jax.tree.map(lambda a, b: jnp.where(new, a, b), candidate, self)


def _bad_rows(x: jax.Array) -> jax.Array:
    return (~jnp.isfinite(x)).reshape(len(x), -1).sum(1)
