"""Bring observations to a mean of 0 and a size of about 1, by their running statistics.

Pixels share a deviation, because one that rarely changes has almost none of its own.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.core.moments import Moments, RangedMoments
from jaxrl_book.core.spec import Observation, Spec

_LIMIT = 10.0  # deviations
# An image's deviation counts as at least an eighth of its range, which caps the gain at 8.
_IMAGE_VARIANCE_FLOOR = 1 / 64


class UnitFree(RangedMoments):
    """An input is (x - mean) * gain, whatever the scale and shift of its feature or channel."""

    gain: jax.Array


def empty(spec: Spec, unit_free: bool) -> Any:
    def of_part(part: Observation) -> Moments:
        if not unit_free:
            return Moments.empty(part.shape)
        seen = RangedMoments.empty(part.shape)
        return UnitFree(**vars(seen), gain=jnp.ones_like(_gain(part, seen)))

    return jax.tree.map(of_part, spec.observation)


def observed(spec: Spec, moments: Any, obs: Any, mask: jax.Array, axis_name: str | None) -> Any:
    def of_part(part: Observation, old: Moments, x: jax.Array) -> Moments:
        new = old.update(_as_float(part, x), mask, axis_name)
        return new.replace(gain=_gain(part, new)) if isinstance(new, UnitFree) else new

    return jax.tree.map(of_part, spec.observation, moments, obs)


def normalize(spec: Spec, moments: Any, obs: Any, conv_norm: bool = False) -> Any:
    """Without `moments`, only images are scaled.

    Subtracting the mean image fills empty places with faint patterns, which `conv_norm` would
    magnify to the size of objects. With it, each channel is only brought to between 0 and 1.
    """
    if moments is None:
        if not any(part.scale for part in spec.parts):
            return obs
        # Other bytes stay bytes, which a convolution scales for less.
        return jax.tree.map(lambda p, x: _as_float(p, x) if p.scale else x, spec.observation, obs)

    def of_part(part: Observation, stats: Moments, x: jax.Array) -> jax.Array:
        if isinstance(stats, UnitFree) and part.is_image and conv_norm:
            low, span = _range_of_channels(part, stats)
            return (_as_float(part, x) - low) * _over(1.0, span)
        if isinstance(stats, UnitFree):
            gain = stats.gain
        elif part.is_image:
            gain = jax.lax.rsqrt(stats.variance.mean() + _IMAGE_VARIANCE_FLOOR)
        else:
            gain = jax.lax.rsqrt(stats.variance + 1e-8)
        x = (_as_float(part, x) - stats.mean) * gain
        return x if part.is_image else x.clip(-_LIMIT, _LIMIT)

    return jax.tree.map(of_part, spec.observation, moments, obs)


def _gain(part: Observation, seen: RangedMoments) -> jax.Array:
    """One over the deviation; or 0, for what has not yet varied."""
    if part.is_image:
        floor = _IMAGE_VARIANCE_FLOOR * _range_of_channels(part, seen)[1] ** 2
        return _over(1.0, jnp.sqrt(seen.variance.mean(_pixels(part), keepdims=True) + floor))
    # This is 1 for a feature with two values, and small for a bell curve. So a flag or a one-hot
    # entry is divided by half its range, however rare it is, and a sensor by its deviation.
    two_valued = _over(seen.variance, (seen.mean - seen.low) * (seen.high - seen.mean)).clip(0, 1)
    return _over(1.0, jnp.maximum(jnp.sqrt(seen.variance), two_valued * (seen.high - seen.low) / 2))


def _range_of_channels(part: Observation, seen: RangedMoments) -> tuple[jax.Array, jax.Array]:
    """Each one's least value, and how far above that its greatest is."""
    low = seen.low.min(_pixels(part), keepdims=True)
    return low, seen.high.max(_pixels(part), keepdims=True) - low


def _pixels(part: Observation) -> tuple[int, int]:
    return (0, 1) if part.layout == "channels_last" else (1, 2)


def _over(x: jax.Array | float, divisor: jax.Array) -> jax.Array:
    return jnp.where(divisor > 0, x / divisor, 0.0)


def _as_float(part: Observation, x: jax.Array) -> jax.Array:
    scale = part.scale or (255 if part.is_image and x.dtype == jnp.uint8 else 1)
    return x.astype(jnp.float32) * (1 / scale)
