"""Prioritised replay's two rules (Schaul et al. 2016), on a sum tree.

P(i) ~ (error_i + floor)^alpha        weight_i = (N P(i))^-beta / max weight
"""

import jax
import jax.numpy as jnp

from jaxrl_book.core.experience import Priorities
from jaxrl_book.replay import sum_tree


def sample(
    rule: Priorities,
    tree: sum_tree.Tree,
    key: jax.Array,
    size: int,
    progress: jax.Array | float,
    axis_name: str | None,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The streams, indices and importance weights of `size` leaves."""
    stream, index = sum_tree.sample(tree, key, size)
    chance = tree[0][stream, index] / sum_tree.total(tree)
    beta = (1 - progress) * rule.importance_exponent + progress * rule.final_importance_exponent
    weight = jnp.where(chance > 0, chance**-beta, 0.0)
    largest = weight.max() if axis_name is None else jax.lax.pmax(weight.max(), axis_name)
    return stream, index, (weight / jnp.maximum(largest, 1.0)).astype(jnp.float32)


def renew(
    rule: Priorities, tree: sum_tree.Tree, stream: jax.Array, index: jax.Array, errors: jax.Array
) -> tuple[sum_tree.Tree, jax.Array]:
    """The tree with new priorities for leaves that may still be drawn, and the largest of them."""
    new, old = (errors + rule.floor) ** rule.exponent, tree[0][stream, index]
    new = jnp.where(jnp.isfinite(new) & (old > 0), new, old).astype(old.dtype)
    return sum_tree.assign(tree, stream, index, new), new.max()
