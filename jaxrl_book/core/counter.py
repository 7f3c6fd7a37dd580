"""A step counter that outlives int32 without turning on JAX's global 64-bit mode."""

import jax
import jax.numpy as jnp
from flax import struct

_BASE = 2**30


class Counter(struct.PyTreeNode):
    """The count `high * 2**30 + low`. `int(counter)` is exact."""

    high: jax.Array
    low: jax.Array

    @classmethod
    def of(cls, count: int) -> "Counter":
        return cls(jnp.int32(count // _BASE), jnp.int32(count % _BASE))

    def __add__(self, amount: jax.Array | int) -> "Counter":
        low = self.low + amount
        return Counter(self.high + low // _BASE, low % _BASE)

    def __int__(self) -> int:
        return int(self.high) * _BASE + int(self.low)

    def since(self, earlier: "Counter") -> jax.Array:
        """The difference, which must fit int32."""
        return (self.high - earlier.high) * _BASE + self.low - earlier.low

    def reached(self, other: "Counter") -> jax.Array:
        return (self.high > other.high) | ((self.high == other.high) & (self.low >= other.low))

    def as_float(self) -> jax.Array:
        """The count to float32 precision, which is enough for schedules."""
        return jnp.float32(self.high) * _BASE + jnp.float32(self.low)
