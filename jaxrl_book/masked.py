"""Leave out invalid rows and illegal actions. Given an `axis_name`, reductions span devices.

A mask has the shape of its data, and holds booleans, or zeros and ones. An action mask is true for
each legal action; None, or one with none, allows them all.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.errors import InputError
from jaxrl_book.settings import parsing
from jaxrl_book.shapes import array, floats, require_key

__all__ = ["average", "batch_sum", "mean", "row_keys", "rule_out", "segment_sum", "standardize"]

# Finite, even when squared: an infinity would turn into NaN wherever it met a weight of zero.
_RULED_OUT = -1e18


def total(x: Any, axis_name: str | None) -> Any:
    return x if axis_name is None else jax.lax.psum(x, axis_name)


def average(x: Any, axis_name: str | None) -> Any:
    """A pytree of any shapes, averaged over the devices. Without `axis_name`, it is unchanged."""
    return x if axis_name is None else jax.lax.pmean(x, axis_name)


def mean(x: jax.Array, mask: jax.Array, axis_name: str | None = None) -> jax.Array:
    """One number: the mean of `x` [...] where `mask` [...] is true, or 0 if it nowhere is.

    With `axis_name` it is this device's share, and the average over devices is the global mean.
    Devices hold different numbers of valid rows, so each divides by the average count.
    """
    x, mask = _checked(x, mask)
    count = average(jnp.sum(mask, dtype=jnp.float32), axis_name)
    return jnp.where(mask, x, 0.0).sum() / jnp.where(count > 0, count, 1.0)


def segment_sum(x: jax.Array, mask: jax.Array) -> jax.Array:
    """One number: `x` [T, ...] summed over time where `mask` is true, averaged over the rest."""
    x, mask = _checked(floats("x", x, "time"), mask)
    return jnp.where(mask, x, 0.0).sum(0).mean()


def batch_sum(x: jax.Array, mask: jax.Array, axis_name: str | None = None) -> jax.Array:
    """One number: the sum of `x` [...] where `mask` [...] is true.

    With `axis_name` it is this device's share, and the average over devices is the global sum.
    """
    x, mask = _checked(x, mask)
    return jnp.where(mask, x, 0.0).sum() * total(1, axis_name)


def row_keys(key: jax.Array, rows: int, axis_name: str | None = None) -> jax.Array:
    """[rows]: a key for each of this device's rows, from a `key` that all the devices share.

    Map a draw over them, and each row of a batch gets the same noise on any number of devices.
    """
    devices, rows = total(1, axis_name), parsing.count("rows", rows)
    keys = jax.random.split(require_key(key), devices * rows)
    if axis_name is None:
        return keys
    return keys.reshape(devices, rows, *keys.shape[1:])[jax.lax.axis_index(axis_name)]


def standardize(x: jax.Array, mask: jax.Array, axis_name: str | None = None) -> jax.Array:
    """`x` [...] with zero mean and unit sample deviation where `mask` [...] is true.

    A lone item has neither, so it is left as it is.
    """
    x, mask = _checked(x, mask)
    count = total(mask.sum(), axis_name)
    centred = x - average(mean(x, mask, axis_name), axis_name)
    squares = total(jnp.where(mask, centred**2, 0.0).sum(), axis_name)
    deviation = jnp.sqrt(squares / jnp.maximum(count - 1, 1))
    return jnp.where(count > 1, centred / (deviation + 1e-8), x)


def _checked(x: Any, mask: Any) -> tuple[jax.Array, jax.Array]:
    x, mask = floats("x", x), array("mask", mask, bool)
    if x.shape != mask.shape[mask.ndim - x.ndim :]:
        raise InputError(f"mask has shape {mask.shape}; expected {x.shape}")
    return x, mask


def per_device(tree: Any, axis_name: str | None) -> Any:
    """Mark replicated values as this device's own.

    `shard_map` sums the gradient of a replicated value over devices and `pmap` does not. After
    this, both give the local gradient. The selection compiles to nothing.
    """
    if axis_name is None:
        return tree
    always = jax.lax.axis_index(axis_name) >= 0
    return jax.tree.map(lambda x: jnp.where(always, x, x), tree)


def rule_out(values: Any, action_mask: Any) -> jax.Array:
    """`values` [..., actions], hugely negative where `action_mask` [..., actions] is false.

    No maximum or softmax then picks them. `values` may also be [..., actions, N]: quantiles, or
    logits over atoms, which come to have all their mass on the lowest.
    """
    if action_mask is None:
        return values
    values, legal = floats("values", values, "actions"), never_empty(action_mask)
    if legal.shape == values.shape:
        return jnp.where(legal, values, _RULED_OUT)
    if legal.shape != values.shape[:-1]:
        raise InputError(f"action_mask has shape {legal.shape}; expected {values.shape}")
    falling = _RULED_OUT * jnp.linspace(1, 2, values.shape[-1], dtype=values.dtype)
    return jnp.where(legal[..., None], values, falling)


def never_empty(action_mask: Any) -> jax.Array:
    legal = floats("action_mask", action_mask, "actions") != 0
    return legal | ~legal.any(-1, keepdims=True)
