"""A ring of rows [streams, length, ...] with a cursor per stream."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct


class Ring(struct.PyTreeNode):
    """`cursor` is where each stream's next row goes; `size` is how many rows it holds."""

    rows: Any
    cursor: jax.Array
    size: jax.Array

    @classmethod
    def empty(cls, row: Any, length: int) -> "Ring":
        """`row` is an example, with a leading stream axis."""
        streams = len(jax.tree.leaves(row)[0])
        rows = jax.tree.map(lambda x: jnp.zeros((streams, length, *x.shape[1:]), x.dtype), row)
        return cls(rows, jnp.zeros(streams, jnp.int32), jnp.zeros(streams, jnp.int32))

    @property
    def length(self) -> int:
        return jax.tree.leaves(self.rows)[0].shape[1]

    def append(self, new: Any) -> "Ring":
        """Write time-major rows [T, streams, ...] over the oldest."""
        count = len(jax.tree.leaves(new)[0])
        stream = jnp.arange(len(self.cursor))
        position = (self.cursor + jnp.arange(count)[:, None]) % self.length
        rows = jax.tree.map(
            lambda old, x: old.at[stream, position].set(
                x, unique_indices=True, mode="promise_in_bounds", wrap_negative_indices=False
            ),
            self.rows,
            new,
        )
        cursor = (self.cursor + count) % self.length
        return Ring(rows, cursor, jnp.minimum(self.size + count, self.length))


def read(rows: Any, stream: jax.Array, position: jax.Array) -> Any:
    """Rows at positions that may run past either end."""
    return jax.tree.map(
        lambda x: x.at[stream, position % x.shape[1]].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        ),
        rows,
    )
