"""Windows of logged data, which is one stream that never changes."""

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_book.core.stream import Batch, TimeStep, Trajectory

_PIECE = 1024  # steps; a running return starts anew in each piece
_VALUES_AT_ONCE = 2**24


class LoggedSteps(struct.PyTreeNode):
    """`timestep` and `action` are [rows], and the last row is an ending.

    `starts` lists the rows from which a step was taken that may be learnt from.
    """

    timestep: TimeStep
    action: jax.Array
    starts: jax.Array

    def windows(self, first_rows: jax.Array, length: int) -> Trajectory:
        """One that runs past the end repeats the last row, which is no step."""
        rows = jnp.minimum(first_rows + jnp.arange(length + 1)[:, None], len(self.action) - 1)
        return Trajectory(jax.tree.map(lambda x: x[rows], self.timestep), self.action[rows[:-1]])

    def sample(self, key: jax.Array, length: int, size: int) -> Trajectory:
        """Uniformly over the steps."""
        chosen = jax.random.randint(key, (size,), 0, len(self.starts))
        return self.windows(self.starts[chosen], length)

    def in_pieces(self) -> tuple[jax.Array, int]:
        """First rows [chunks, B] and a length, for `windows` that hold every step once.

        Each chunk is spread over all the data, so that statistics do not depend on its order.
        """
        rows = len(self.action)
        length, values = min(_PIECE, rows), sum(x.size for x in jax.tree.leaves(self.timestep))
        pieces = -(-rows // length)
        chunks = min(pieces, -(-values // _VALUES_AT_ONCE))
        return length * jnp.arange(-(-pieces // chunks) * chunks).reshape(-1, chunks).T, length


def joined(batch: Batch, logged: Trajectory) -> Batch:
    """The batch, and then the `logged` windows, each with a weight of 1."""
    own = batch.trajectory
    rows = (own.timestep, own.action), (logged.timestep, logged.action)
    timestep, action = jax.tree.map(lambda *xs: jnp.concatenate(xs, 1), *rows)
    columns = (own.carry, batch.weight), (logged.carry, Batch.of(logged).weight)
    carry, weight = jax.tree.map(lambda *xs: jnp.concatenate(xs), *columns)
    return Batch(Trajectory(timestep, action, {}, carry), weight)
