"""Start each return distribution near zero, so that far atoms add no noise to the first values."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.errors import InputError

_LOWEST_LOGIT = -10.0  # so that far atoms can still gain weight


def peaked(params: Any, atoms: jax.Array, spread: float) -> Any:
    """With -|z| / spread added to the biases of the head's logits."""
    head = params.get("head", {})
    if not (name := next((name for name in ("value", "q") if name in head), None)):
        raise InputError("initial_spread needs `model` to be a QNetwork with the agent's own head")
    distance = jnp.abs(atoms) - jnp.abs(atoms).min()  # a support may lie to one side of zero
    peak, bias = jnp.maximum(-distance / spread, _LOWEST_LOGIT), head[name]["bias"]
    bias = (bias.reshape(-1, len(atoms)) + peak).ravel()
    return params | {"head": head | {name: head[name] | {"bias": bias}}}
