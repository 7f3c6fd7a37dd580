"""Action masks. A mask is true for each legal action; None, or one with none, allows them all."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.core.shapes import array, floats, require_key
from jaxrl_book.errors import InputError

# Finite, even when squared: an infinity would turn into NaN wherever it met a weight of zero.
_RULED_OUT = -1e18


def rule_out(values: Any, action_mask: Any) -> jax.Array:
    """`values` [..., actions], hugely negative where `action_mask` [..., actions] is false.

    No maximum or softmax then picks them. `values` may also be [..., actions, N]: quantiles, or
    logits over atoms, which come to have all their mass on the lowest.
    """
    if action_mask is None:
        return values
    values, legal = floats("values", values, "actions"), _never_empty(action_mask)
    if legal.shape == values.shape:
        return jnp.where(legal, values, _RULED_OUT)
    if legal.shape != values.shape[:-1]:
        raise InputError(f"action_mask has shape {legal.shape}; expected {values.shape}")
    return jnp.where(legal[..., None], values, _RULED_OUT * jnp.linspace(1, 2, values.shape[-1]))


def redraw_illegal(key: jax.Array, action: Any, action_mask: Any) -> jax.Array:
    """`action` [...] where `action_mask` [..., actions] allows it, and else a uniform legal one.

    A uniform draw among all the actions thus becomes one among the legal ones.
    """
    if action_mask is None:
        return action
    action, legal = array("action", action), _never_empty(action_mask)
    if legal.shape[:-1] != action.shape:
        raise InputError(f"action has shape {action.shape}; expected {legal.shape[:-1]}")
    drawn = jax.random.categorical(require_key(key), jnp.where(legal, 0.0, -jnp.inf))
    is_legal = (legal & jax.nn.one_hot(action, legal.shape[-1], dtype=bool)).any(-1)
    return jnp.where(is_legal, action, drawn.astype(action.dtype))


def _never_empty(action_mask: Any) -> jax.Array:
    legal = floats("action_mask", action_mask, "actions") != 0
    return legal | ~legal.any(-1, keepdims=True)
