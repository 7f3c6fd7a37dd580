"""Small operations that XLA's CPU backend would otherwise run one number at a time."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.backend import platform

_LANES = 16
_FOLDED_WIDTHS = range(3 * _LANES, 16 * _LANES + 1, _LANES)


def cos_pi(x: jax.Array) -> jax.Array:
    """cos(pi x), for [..., N]. On a CPU it is a series, exact to float32."""
    if not platform.is_cpu():
        return jnp.cos(jnp.pi * x)
    angle = jnp.pi * (0.5 - jnp.abs(x - 2 * jnp.round(x / 2)))
    series = jnp.ones_like(angle)
    for n in range(12, 0, -2):
        series = 1 - series * angle**2 * (1 / (n * (n + 1)))
    return _times_identity(angle * series)


def computed_once(x: jax.Array) -> jax.Array:
    """The finite vector `x`, which XLA would otherwise work out again for each number it feeds."""
    if not platform.is_cpu():
        return jax.lax.optimization_barrier(x)
    rows = jnp.pad(x, (0, -len(x) % _LANES)).reshape(-1, _LANES)
    return _times_identity(rows).ravel()[: len(x)]


def _times_identity(x: jax.Array) -> jax.Array:
    """A product ends a kernel. On a CPU a barrier does not, as it is dropped before fusion."""
    return x @ np.eye(x.shape[-1], dtype=x.dtype)


def folds(width: int) -> bool:
    """Whether `standardize` is quicker than plain means. Wider layers are all products anyway."""
    return platform.is_cpu() and width in _FOLDED_WIDTHS


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def standardize(x: jax.Array, epsilon: float) -> jax.Array:
    """Zero mean and unit variance along the last axis, whose width `folds`."""
    return _standardized(x, epsilon)[0]


@standardize.defjvp
def _standardize_tangent(epsilon: float, inputs: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    (y, gain), (x_dot,) = _standardized(inputs[0], epsilon), tangents

    def mean(x: jax.Array) -> jax.Array:
        """Reverse mode turns these repeats into the sum of slices in `_folded_mean`."""
        lanes = jnp.broadcast_to(x.mean(-1, keepdims=True), (*x.shape[:-1], _LANES))
        return jnp.concatenate([lanes] * (x.shape[-1] // _LANES), -1)

    return y, gain * (x_dot - mean(x_dot) - y * mean(y * x_dot))


def _standardized(x: jax.Array, epsilon: float) -> tuple[jax.Array, jax.Array]:
    centred = x - _folded_mean(x)
    gain = jax.lax.rsqrt(_folded_mean(centred**2) + epsilon)
    return centred * gain, gain


def _folded_mean(x: jax.Array) -> jax.Array:
    slices = jnp.split(x, x.shape[-1] // _LANES, -1)
    return functools.reduce(jnp.add, slices).sum(-1, keepdims=True) / x.shape[-1]
