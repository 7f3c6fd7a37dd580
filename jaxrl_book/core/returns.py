"""Returns and advantages over time-major arrays. No gradient flows through any of them."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.lax import stop_gradient


class Segment(NamedTuple):
    """T steps of B streams. `value` has T+1 rows; the others have T.

    `discount` is 0 at a termination. `continues` is false at either kind of ending, and on the
    last row: there a return stops accumulating and bootstraps from `value`.
    """

    reward: jax.Array
    discount: jax.Array
    continues: jax.Array
    value: jax.Array


def lambda_returns(segment: Segment, lambda_: jax.Array | float) -> jax.Array:
    """G_t = r_t + discount_t * ((1 - lambda) * V_{t+1} + lambda * G_{t+1})."""
    v_next = segment.value[1:]
    chex.assert_equal_shape([segment.reward, segment.discount, segment.continues, v_next])

    def backwards(g_next: jax.Array, row: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        reward, discount, continues, v = row
        g = reward + discount * jnp.where(continues, (1 - lambda_) * v + lambda_ * g_next, v)
        return g, g

    rows = (segment.reward, segment.discount, segment.continues, v_next)
    start = v_next[-1] + 0 * segment.reward[-1]  # typed like a return, under shard_map too
    return stop_gradient(jax.lax.scan(backwards, start, rows, reverse=True)[1])


def gae(segment: Segment, lambda_: jax.Array | float) -> jax.Array:
    """Generalised advantage estimates: the lambda-return less the value."""
    return stop_gradient(lambda_returns(segment, lambda_) - segment.value[:-1])


class NStep(NamedTuple):
    """From each row: the discounted rewards, the discount left, and the row to bootstrap from."""

    reward: jax.Array
    discount: jax.Array
    index: jax.Array  # type: ignore[assignment]


def n_step(reward: jax.Array, discount: jax.Array, continues: jax.Array, n: int) -> NStep:
    """Look up to `n` steps ahead of every row, stopping at an ending or at the last row."""
    chex.assert_equal_shape([reward, discount, continues])
    time = len(reward)
    continues = jnp.asarray(continues).at[-1].set(False)
    index = jnp.broadcast_to(jnp.arange(1, time + 1)[:, None], reward.shape)
    total, left, going = reward, discount, continues
    for ahead in range(1, min(n, time)):
        total += jnp.where(going, left * jnp.roll(reward, -ahead, 0), 0.0)
        left = jnp.where(going, left * jnp.roll(discount, -ahead, 0), left)
        index += going
        going &= jnp.roll(continues, -ahead, 0)
    return NStep(total, left, index)


def n_step_returns(segment: Segment, n: int) -> jax.Array:
    """G_t = r_t + ... + gamma^(n-1) r_{t+n-1} + gamma^n V_{t+n}, or fewer steps near an end."""
    if n >= len(segment.reward):
        return lambda_returns(segment, 1.0)
    ahead = n_step(segment.reward, segment.discount, segment.continues, n)
    bootstrap = jnp.take_along_axis(segment.value, ahead.index, axis=0)
    return stop_gradient(ahead.reward + ahead.discount * bootstrap)
