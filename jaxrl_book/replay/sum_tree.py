"""Sampling in proportion to priority, in logarithmic time.

A tree is a tuple of levels [streams, nodes], leaves first; the last level has one node per stream.
Nodes have 16 children, which keeps trees shallow. A parent is always recomputed from its children,
so rounding errors do not build up and an index may be set twice in one call.
"""

import jax
import jax.numpy as jnp

Tree = tuple[jax.Array, ...]
_FANOUT = 16


def empty(streams: int, size: int) -> Tree:
    levels = []
    while size > 1:
        size = -(-size // _FANOUT)
        levels.append(jnp.zeros((streams, size * _FANOUT), jnp.float32))
    return (*levels, jnp.zeros((streams, 1), jnp.float32))


def total(tree: Tree) -> jax.Array:
    return tree[-1].sum()


def assign(tree: Tree, stream: jax.Array, index: jax.Array, priority: jax.Array) -> Tree:
    """Set leaves. A priority that is negative or not finite counts as 0."""
    priority = jnp.where(jnp.isfinite(priority) & (priority > 0), priority, 0.0).astype(jnp.float32)
    levels = [tree[0].at[stream, index].set(priority)]
    for level in tree[1:]:
        index = index // _FANOUT
        levels.append(level.at[stream, index].set(_children(levels[-1], stream, index).sum(-1)))
    return tuple(levels)


def sample(tree: Tree, key: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """Streams and indices of `count` leaves, one from each equal slice of the total."""
    mass = (jnp.arange(count) + jax.random.uniform(key, (count,))) / count * total(tree)
    stream, mass = _choose(jnp.broadcast_to(tree[-1].T, (count, len(tree[-1]))), mass)
    index = jnp.zeros_like(stream)
    for level in reversed(tree[:-1]):
        child, mass = _choose(_children(level, stream, index), mass)
        index = index * _FANOUT + child
    return stream, index


def _children(level: jax.Array, stream: jax.Array, parent: jax.Array) -> jax.Array:
    return level.reshape(len(level), -1, _FANOUT)[stream, parent]


def _choose(options: jax.Array, mass: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The last non-empty option that starts at or before `mass`, so rounding never finds a 0."""
    starts = jnp.cumsum(jnp.pad(options[:, :-1], ((0, 0), (1, 0))), axis=-1)
    reachable = (options > 0) & (starts <= mass[:, None])
    choice = jnp.where(reachable, jnp.arange(options.shape[-1]), 0).max(-1)
    return choice, mass - jnp.where(reachable, starts, 0.0).max(-1)
