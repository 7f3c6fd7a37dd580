"""Loops whose length depends on data, and branches.

A CPU just runs them. An accelerator makes the host wait for it at every test of a loop's condition,
so there they get a fixed length, and discard what they should not have done. The results are equal.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax

from jaxrl_book.backend import platform

State = TypeVar("State")


def repeat(
    count: jax.Array, most: int, turn: Callable[[jax.Array, State], State], start: State
) -> State:
    """`turn(index, state)`, `count` times but at most `most`."""
    if platform.is_cpu():
        return jax.lax.fori_loop(0, jnp.minimum(count, most), turn, start)

    def turn_if_due(index: jax.Array, state: State) -> State:
        return optax.tree.where(index < count, turn(index, state), state)

    return jax.lax.fori_loop(0, most, turn_if_due, start)


def either(condition: jax.Array, compute: Callable[[], State], otherwise: State) -> State:
    """`compute()` if `condition` holds."""
    if platform.is_cpu():
        return jax.lax.cond(condition, compute, lambda: otherwise)
    return optax.tree.where(condition, compute(), otherwise)


def first_accepted(
    draw: Callable[[jax.Array], Any], accept: Callable[[Any], jax.Array], most: int
) -> Any:
    """For each item of `draw(attempt)`, its first value that is accepted, or else its last."""
    if not platform.is_cpu():
        drawn = jax.vmap(draw)(jnp.arange(most))
        attempt = accept(drawn).at[-1].set(True).argmax(0)
        return jax.tree.map(lambda x: jnp.take_along_axis(x, attempt[None], 0)[0], drawn)

    def redraw(loop: tuple[jax.Array, Any, jax.Array]) -> tuple[jax.Array, Any, jax.Array]:
        attempt, items, settled = loop
        items = optax.tree.where(settled, items, draw(attempt))
        return attempt + 1, items, accept(items)

    blank = optax.tree.zeros_like(jax.eval_shape(draw, jnp.int32(0)))
    start = jnp.int32(0), blank, jnp.zeros(jax.tree.leaves(blank)[0].shape, bool)
    return jax.lax.while_loop(lambda loop: (loop[0] < most) & ~loop[2].all(), redraw, start)[1]
