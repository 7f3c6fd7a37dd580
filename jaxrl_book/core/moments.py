"""Running means, variances and ranges."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_book.masked import total


class Moments(struct.PyTreeNode):
    mean: jax.Array
    variance: jax.Array
    count: jax.Array

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> Self:
        return cls(jnp.zeros(shape, jnp.float32), jnp.ones(shape, jnp.float32), jnp.float32(0))

    def update(self, x: jax.Array, mask: jax.Array, axis_name: str | None = None) -> Self:
        """Merge in the rows of `x` where `mask`, which covers its leading axes, is true."""
        x, mask = _as_rows(x, mask, self.mean.shape)

        def batch_sum(values: jax.Array) -> jax.Array:
            return total(jnp.where(mask, values, 0.0).sum(0), axis_name)

        count = self.count + total(mask.sum(), axis_name)
        divisor = jnp.maximum(count, 1)
        mean = self.mean + batch_sum(x - self.mean) / divisor
        old_squares = self.count * (self.variance + (self.mean - mean) ** 2)
        variance = (old_squares + batch_sum((x - mean) ** 2)) / divisor
        variance = jnp.where(count > 1, variance, self.variance)
        return self.replace(mean=mean, variance=variance, count=count)


class RangedMoments(Moments):
    """With the least and the greatest value. What has never varied has exactly no variance."""

    low: jax.Array
    high: jax.Array

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> Self:
        mean, variance, low, high = (jnp.zeros(shape, jnp.float32) for _ in range(4))
        return cls(mean, variance, jnp.float32(0), low, high)

    def update(self, x: jax.Array, mask: jax.Array, axis_name: str | None = None) -> Self:
        new = super().update(x, mask, axis_name)
        x, mask = _as_rows(x, mask, self.mean.shape)

        def greatest(old: jax.Array, x: jax.Array) -> jax.Array:
            most = jnp.where(mask, x, -jnp.inf).max(0)
            most = most if axis_name is None else jax.lax.pmax(most, axis_name)
            most = jnp.where(self.count > 0, jnp.maximum(old, most), most)
            return jnp.where(new.count > 0, most, 0.0)

        low, high = -greatest(-self.low, -x), greatest(self.high, x)
        # Otherwise rounding leaves a constant with a deviation, and noise to divide by it.
        variance = jnp.minimum(new.variance, (high - low) ** 2 / 4)
        return new.replace(mean=new.mean.clip(low, high), variance=variance, low=low, high=high)


def _as_rows(x: jax.Array, mask: jax.Array, shape: tuple[int, ...]) -> tuple[jax.Array, jax.Array]:
    return x.reshape(mask.size, *shape).astype(jnp.float32), mask.reshape(-1, *(1,) * len(shape))
