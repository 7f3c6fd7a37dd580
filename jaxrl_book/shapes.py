"""Turn arguments into arrays, and say what was expected of those that do not fit."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.errors import InputError


def array(name: str, value: Any, dtype: Any = None) -> jax.Array:
    try:
        return jnp.asarray(value, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers, not {value!r:.60}") from error


def floats(name: str, value: Any, *axes: str) -> jax.Array:
    """An array of a floating type, with at least the `axes` named."""
    x = array(name, value)
    if x.ndim < len(axes):
        raise InputError(f"{name} has shape {x.shape}; expected an axis for {' and '.join(axes)}")
    return x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(jnp.float32)


def expect(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    try:
        chex.assert_shape(value if hasattr(value, "shape") else array(name, value), shape)
    except AssertionError as error:
        raise InputError(f"{name} has shape {np.shape(value)}; expected {shape}") from error
    return value


def each_or_all(name: str, value: Any, shape: tuple[int, ...]) -> jax.Array:
    """One number for all, or an array of exactly `shape`. Broadcasting would hide a wrong axis."""
    x = floats(name, value)
    return expect(name, x, shape) if x.ndim else x


def require_key(key: Any) -> Any:
    is_array = isinstance(key, jax.Array | np.ndarray)
    if is_array and jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key) and not key.ndim:
        return key
    if is_array and key.dtype == np.uint32 and key.ndim == 1:
        return key
    found = f"{key.dtype}{list(key.shape)}" if is_array else f"{key!r:.60}"
    raise InputError(f"key must be one key, as from jax.random.key(0), not {found}")


def choices(name: str, value: Any, count: Any) -> jax.Array:
    """Integers from 0 to `count` - 1. Under `jit` their values cannot be seen, only their type."""
    x = array(name, value)
    if not jnp.issubdtype(x.dtype, jnp.integer):
        raise InputError(f"{name} must hold integers, not {x.dtype}")
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        seen, limits = np.broadcast_arrays(np.asarray(value), count)
        if (wrong := (seen < 0) | (seen >= limits)).any():
            raise InputError(
                f"{name} holds {seen[wrong][0]}, but the choices are 0 to {limits[wrong][0] - 1}"
            )
    return x
