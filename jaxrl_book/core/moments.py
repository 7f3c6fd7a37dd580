"""Running means and variances, and the observation normaliser built on them."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_book.core.spec import Observation, Spec
from jaxrl_book.masked import total

# An image's deviation counts as at least an eighth of its range, which caps the gain at 8.
_IMAGE_VARIANCE_FLOOR = 1 / 64


class Moments(struct.PyTreeNode):
    mean: jax.Array
    variance: jax.Array
    count: jax.Array

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> "Moments":
        return cls(jnp.zeros(shape, jnp.float32), jnp.ones(shape, jnp.float32), jnp.float32(0))

    def update(self, x: jax.Array, mask: jax.Array, axis_name: str | None = None) -> "Moments":
        """Merge in the rows of `x` where `mask`, which covers its leading axes, is true."""
        x = x.reshape(mask.size, *self.mean.shape).astype(jnp.float32)
        mask = mask.reshape(-1, *(1,) * self.mean.ndim)

        def batch_sum(values: jax.Array) -> jax.Array:
            return total(jnp.where(mask, values, 0.0).sum(0), axis_name)

        count = self.count + total(mask.sum(), axis_name)
        divisor = jnp.maximum(count, 1)
        mean = self.mean + batch_sum(x - self.mean) / divisor
        old_squares = self.count * (self.variance + (self.mean - mean) ** 2)
        variance = (old_squares + batch_sum((x - mean) ** 2)) / divisor
        return Moments(mean, jnp.where(count > 1, variance, self.variance), count)


def empty_obs_moments(spec: Spec) -> Any:
    return jax.tree.map(lambda part: Moments.empty(part.shape), spec.observation)


def update_obs_moments(
    spec: Spec, moments: Any, obs: Any, mask: jax.Array, axis_name: str | None
) -> Any:
    def update(part: Observation, old: Moments, x: jax.Array) -> Moments:
        return old.update(_as_float(part, x), mask, axis_name)

    return jax.tree.map(update, spec.observation, moments, obs)


def normalize_obs(spec: Spec, moments: Any, obs: Any) -> Any:
    """Standardise each feature of a vector; take the mean image away from an image.

    Pixels share one deviation, because one that rarely changes has almost none of its own.
    """
    if moments is None:
        if not any(part.scale for part in spec.parts):
            return obs
        # Other bytes stay bytes, which a convolution scales for less.
        return jax.tree.map(lambda p, x: _as_float(p, x) if p.scale else x, spec.observation, obs)

    def normalize(part: Observation, stats: Moments, x: jax.Array) -> jax.Array:
        centred = _as_float(part, x) - stats.mean
        if part.is_image:
            return centred * jax.lax.rsqrt(stats.variance.mean() + _IMAGE_VARIANCE_FLOOR)
        return jnp.clip(centred * jax.lax.rsqrt(stats.variance + 1e-8), -10.0, 10.0)

    return jax.tree.map(normalize, spec.observation, moments, obs)


def _as_float(part: Observation, x: jax.Array) -> jax.Array:
    scale = part.scale or (255 if part.is_image and x.dtype == jnp.uint8 else 1)
    return x.astype(jnp.float32) * (1 / scale)
