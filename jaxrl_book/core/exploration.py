"""Rules that turn action values into actions, and the schedule that they follow."""

from typing import Any

import jax
import jax.numpy as jnp


def linear(start: Any, end: Any, duration: int, step: jax.Array) -> jax.Array:
    """`start` at step 0, `end` from step `duration` on, and a straight line between."""
    fraction = jnp.clip(step / float(duration), 0.0, 1.0)
    return (1 - fraction) * start + fraction * end


def epsilon_greedy(key: jax.Array, q: jax.Array, epsilon: jax.Array | float) -> jax.Array:
    """A uniformly random action with probability `epsilon`. Every row tosses its own coin."""
    coin, die = jax.random.uniform(key, (2, *q.shape[:-1]))
    random_action = jnp.minimum((die * q.shape[-1]).astype(jnp.int32), q.shape[-1] - 1)
    return jnp.where(coin < epsilon, random_action, q.argmax(-1))


def boltzmann(key: jax.Array, q: jax.Array, temperature: jax.Array | float) -> jax.Array:
    """An action drawn from softmax(q / temperature)."""
    return jax.random.categorical(key, q / temperature)
