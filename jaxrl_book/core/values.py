"""Maths on action values and on distributions over them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.core.shapes import choices, expect, floats
from jaxrl_book.errors import InputError


class Transition(NamedTuple):
    """What a value-based agent's target function may use. Whatever it ignores is never computed.

    With n-step returns, `reward` and `discount` cover all n steps and "next" is n steps on.
    The `q_` arrays end in an action axis; for C51 they are probabilities, [B, actions, atoms].
    Illegal actions have been ruled out in them, as by `masked.rule_out`.
    """

    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    q_target: jax.Array
    q_target_next: jax.Array
    q_online_next: jax.Array
    next_action: jax.Array | None = None


def pick(values: jax.Array, action: jax.Array) -> jax.Array:
    """From `values` [..., actions, *rest] and `action` [...], the chosen ones: [..., *rest]."""
    values, shape = floats("values", values, "actions"), np.shape(action)
    if len(shape) >= values.ndim or shape != values.shape[: len(shape)]:
        raise InputError(f"action has shape {shape}; expected {values.shape[:-1]}")
    action = choices("action", action, values.shape[len(shape)])
    # A masked sum, because the gradient of a gather is a scatter, which is slow.
    chosen = jax.nn.one_hot(action, values.shape[action.ndim], dtype=bool)
    chosen = chosen.reshape(chosen.shape + (1,) * (values.ndim - chosen.ndim))
    return jnp.where(chosen, values, 0.0).sum(action.ndim)


def project(positions: jax.Array, probs: jax.Array, atoms: jax.Array) -> jax.Array:
    """Move mass `probs` at `positions` onto evenly spaced `atoms`, shared between neighbours.

    Each atom takes mass by a triangular kernel, so mass that lands exactly on one stays whole.
    `positions` and `probs` are [..., points], `atoms` is [atoms], and the result is [..., atoms].
    """
    probs, atoms = floats("probs", probs, "points"), floats("atoms", atoms)
    positions = expect("positions", floats("positions", positions), probs.shape)
    if atoms.ndim != 1 or len(atoms) < 2:
        raise InputError(f"atoms has shape {atoms.shape}; expected one axis of at least 2")
    steps = (positions - atoms[0]) / (atoms[-1] - atoms[0]) * (len(atoms) - 1)
    steps = jnp.clip(steps, 0, len(atoms) - 1)
    share = jnp.maximum(0.0, 1 - jnp.abs(steps[..., None] - jnp.arange(len(atoms))))
    return (share * probs[..., None]).sum(-2)


def rescale(x: jax.Array, eps: jax.Array | float) -> jax.Array:
    """h(x) = sign(x) (sqrt(|x| + 1) - 1) + eps x, of Pohlen et al. (2018). Any shape."""
    x = floats("x", x)
    return x / (jnp.sqrt(jnp.abs(x) + 1) + 1) + eps * x


def unrescale(x: jax.Array, eps: jax.Array | float) -> jax.Array:
    """The inverse of `rescale`, for any shape."""
    # Arranged so that float32 subtracts no nearly equal numbers.
    x, slope = floats("x", x), 1 + 2 * eps
    root = 2 * jnp.abs(x) / (slope + jnp.sqrt(slope**2 + 4 * eps * jnp.abs(x)))
    return jnp.sign(x) * root * (root + 2)
