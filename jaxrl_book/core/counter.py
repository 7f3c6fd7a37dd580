"""A step counter that outlives int32 without turning on JAX's global 64-bit mode."""

import jax
import jax.numpy as jnp
from flax import struct

_BASE = 2**30


class Counter(struct.PyTreeNode):
    """The count `high * 2**30 + low`. `int(counter)` is exact.

    A `high` of -1 stands for 0, and marks the count as an estimate: no step has been observed.
    """

    high: jax.Array
    low: jax.Array

    @classmethod
    def of(cls, count: int) -> "Counter":
        return cls(jnp.int32(count // _BASE), jnp.int32(count % _BASE))

    def __add__(self, amount: jax.Array | int) -> "Counter":
        low = self.low + jnp.int32(amount)
        return Counter(self._high + low // _BASE, low % _BASE)

    def __int__(self) -> int:
        return max(int(self.high), 0) * _BASE + int(self.low)

    def as_estimate(self) -> "Counter":
        return Counter(jnp.where(self.high > 0, self.high, jnp.int32(-1)), self.low)

    @property
    def is_counted(self) -> jax.Array:
        """Whether it has left 0, and is no estimate."""
        return jnp.asarray((self.high > 0) | ((self.high == 0) & (self.low > 0)))

    def since(self, earlier: "Counter") -> jax.Array:
        """The difference, which must fit int32."""
        return (self._high - earlier._high) * _BASE + self.low - earlier.low

    def reached(self, other: "Counter") -> jax.Array:
        return (self._high > other._high) | ((self._high == other._high) & (self.low >= other.low))

    def as_float(self) -> jax.Array:
        """The count to float32 precision, which is enough for schedules."""
        return jnp.float32(self._high) * _BASE + jnp.float32(self.low)

    @property
    def _high(self) -> jax.Array:
        return jnp.maximum(self.high, 0)
