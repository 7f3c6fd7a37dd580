"""Reductions that leave out invalid rows and, given an `axis_name`, span devices."""

from typing import Any

import jax
import jax.numpy as jnp


def total(x: Any, axis_name: str | None) -> Any:
    return x if axis_name is None else jax.lax.psum(x, axis_name)


def average(x: Any, axis_name: str | None) -> Any:
    return x if axis_name is None else jax.lax.pmean(x, axis_name)


def mean(x: jax.Array, mask: jax.Array, axis_name: str | None = None) -> jax.Array:
    """This device's share of the masked mean: the average over devices is the global mean.

    Devices hold different numbers of valid rows, so each divides by the average count.
    """
    count = average(jnp.sum(mask, dtype=jnp.float32), axis_name)
    return jnp.where(mask, x, 0.0).sum() / jnp.where(count > 0, count, 1.0)


def segment_sum(x: jax.Array, mask: jax.Array) -> jax.Array:
    """[T, B] summed over time and averaged over the batch."""
    return jnp.where(mask, x, 0.0).sum(0).mean()


def standardize(x: jax.Array, mask: jax.Array, axis_name: str | None = None) -> jax.Array:
    """Zero mean and unit sample deviation. A lone item has neither, so it is left as it is."""
    count = total(mask.sum(), axis_name)
    centred = x - average(mean(x, mask, axis_name), axis_name)
    squares = total(jnp.where(mask, centred**2, 0.0).sum(), axis_name)
    deviation = jnp.sqrt(squares / jnp.maximum(count - 1, 1))
    return jnp.where(count > 1, centred / (deviation + 1e-8), x)


def per_device(tree: Any, axis_name: str | None) -> Any:
    """Mark replicated values as this device's own.

    `shard_map` sums the gradient of a replicated value over devices and `pmap` does not. After
    this, both give the local gradient. The selection compiles to nothing.
    """
    if axis_name is None:
        return tree
    always = jax.lax.axis_index(axis_name) >= 0
    return jax.tree.map(lambda x: jnp.where(always, x, x), tree)
