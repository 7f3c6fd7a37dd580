"""The optimiser and its schedule, which every agent has."""

from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax

from jaxrl_book import masked
from jaxrl_book.backend.lowering import all_at_once
from jaxrl_book.core.state import Info, TrainState
from jaxrl_book.networks import own
from jaxrl_book.settings import Settings, setting

_OURS = {"optimizer": ("adam", "radam", "rmsprop", "sgd")}


class Fields(Settings):
    learning_rate: float = setting(1e-3, "Step size.", above=0, needs=_OURS)
    final_rate_fraction: float = setting(
        1.0,
        "The learning rate falls linearly to this fraction of itself at the horizon.",
        at_least=0,
        at_most=1,
        needs=_OURS,
    )
    optimizer: Literal["adam", "radam", "rmsprop", "sgd"] | optax.GradientTransformation = setting(
        "adam", "Optimiser, with PyTorch's defaults."
    )
    optimizer_eps: float = setting(
        1e-8,
        "Added to the optimiser's divisor.",
        above=0,
        needs={"optimizer": ("adam", "radam", "rmsprop")},
    )
    max_grad_norm: float | None = setting(None, "Clip the gradient to this norm.", above=0)


def transformation(agent: Fields) -> optax.GradientTransformation:
    """Without the learning rate, unless the optimiser is the user's own."""
    if not isinstance(agent.optimizer, str):
        return agent.optimizer
    if agent.optimizer == "adam":
        return optax.scale_by_adam(eps=agent.optimizer_eps)
    if agent.optimizer == "radam":
        return optax.scale_by_radam(eps=agent.optimizer_eps)
    if agent.optimizer == "rmsprop":
        return optax.scale_by_rms(0.99, agent.optimizer_eps, eps_in_sqrt=False)
    return optax.identity()


def rate(agent: Fields, progress: Any) -> Any:
    return agent.learning_rate * (1 - progress * (1 - agent.final_rate_fraction))


def gradient(
    agent: Any,
    state: TrainState,
    loss: Callable[[Any], tuple[jax.Array, Info]],
    axis_name: str | None,
) -> tuple[Any, Info]:
    """Of `loss(params)`, averaged over devices, with the user's own network in training."""

    def in_training(params: Any) -> tuple[jax.Array, Info]:
        is_ours = isinstance(agent.network, str)
        return loss(params if is_ours else own.in_training(params, own.key_for(state, axis_name)))

    params = masked.per_device(state.params, axis_name)
    (value, info), grads = jax.value_and_grad(in_training, has_aux=True)(params)
    grads, metrics = masked.average((grads, {"loss": value, **info.metrics}), axis_name)
    return grads, info.replace(metrics=metrics)


def step(agent: Any, state: TrainState, grads: Any, progress: jax.Array) -> TrainState:
    reported, grads = grads, own.only_weights(grads)
    if agent.max_grad_norm is not None:
        norm = jnp.sqrt(optax.tree.vdot(grads, grads))
        grads = optax.tree.scale(jnp.minimum(1.0, agent.max_grad_norm / (norm + 1e-6)), grads)
    update = transformation(agent).update
    change, opt_state = update(all_at_once(grads), state.opt_state, state.params)
    if isinstance(agent.optimizer, str):
        change = optax.tree.scale(-rate(agent, progress), change)
    if agent.fine_tune:
        change = optax.tree.scale(jnp.minimum((state.updates + 1) / 500, 1.0), change)
    params = own.with_statistics(optax.apply_updates(state.params, change), state.params, reported)
    return state.replace(params=params, opt_state=opt_state, updates=state.updates + 1)
