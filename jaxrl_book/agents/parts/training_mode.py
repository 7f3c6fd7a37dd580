"""Weight noise, dropout and batch statistics for a `forward` or a `loss` that says nothing of them.

Chapters pass `key=` and `training=True`. A subclass need not: these wrappers do it from outside.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax

from jaxrl_book.core.state import Info
from jaxrl_book.networks import own

Loss = Callable[[Any], tuple[jax.Array, Info]]


def taking_keys(method: Callable[..., Any]) -> Callable[..., Any]:
    """An override of a network pass, made to take `key=` and `training=` if it does not."""
    takes = inspect.signature(method, follow_wrapped=False).parameters
    if "training" in takes:
        return method

    @functools.wraps(method)
    def wrapped(
        self: Any, params: Any, *inputs: Any, key: Any = None, training: bool = False, **named: Any
    ) -> Any:
        if "key" in takes:
            named["key"] = key
        else:
            params = self.with_noise(params, key)
        if training:
            return method(self, own.in_training(params, key), *inputs, **named), {}
        return method(self, params, *inputs, **named)

    return wrapped


def in_training(loss: Loss, key: jax.Array) -> Loss:
    """`loss`, run with the user's network in training unless it has a training pass of its own."""

    def wrapped(params: Any) -> tuple[jax.Array, Info]:
        value, info = loss(params)
        return loss(own.in_training(params, key)) if info.aux is None else (value, info)

    return wrapped


def with_statistics(loss: Loss, torso: own.OwnTorso, inputs: Any, key: jax.Array) -> Loss:
    """`loss`, which also reports any running statistics that it left out, as seen on `inputs`."""

    def wrapped(params: Any) -> tuple[jax.Array, Info]:
        value, info = loss(params)
        frozen = jax.lax.stop_gradient(params)
        return value, info.replace(aux=own.completed(info.aux or {}, torso, frozen, inputs, key))

    return wrapped
