"""A slow copy of the parameters, to bootstrap from.

Call `start` in `init`. From then on `Agent.apply` and `Agent.observe` keep the copy in step.
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax

from jaxrl_book.core.state import TrainState
from jaxrl_book.errors import InputError
from jaxrl_book.settings import Settings, setting

__all__ = ["Fields", "params", "start"]
_HARD = {"target_update": ("hard",)}


class Fields(Settings):
    target_update: Literal["hard", "polyak", "online"] = setting(
        "hard", "Replace the target network now and then, blend it each update, or have none."
    )
    target_period: int = setting(100, "Time between replacements.", at_least=1, needs=_HARD)
    target_unit: Literal["updates", "steps"] = setting(
        "updates", "What target_period counts.", needs=_HARD
    )
    polyak: float = setting(
        0.01,
        "Share of the online network in each blend.",
        above=0,
        at_most=1,
        needs={"target_update": ("polyak",)},
    )


def start(agent: Fields, state: TrainState, only: tuple[str, ...] | None = None) -> TrainState:
    """A new state with its copy: of all the parameters, or of `only` some top-level entries."""
    if agent.target_update == "online":
        return state
    chosen = state.params if only is None else {name: state.params[name] for name in only}
    # A real copy, because one buffer cannot be donated twice.
    return state.replace(target_params=jax.tree.map(jnp.copy, chosen))


def params(agent: Fields, online: Any, state: TrainState) -> Any:
    """The parameters to bootstrap from, which pass no gradient."""
    return jax.lax.stop_gradient(online if agent.target_update == "online" else _copy(state))


def after_steps(agent: Fields, state: TrainState, steps: jax.Array) -> TrainState:
    if agent.target_unit == "updates":
        return state
    return state.replace(since_target_sync=state.since_target_sync + steps)


def after_update(agent: Fields, state: TrainState) -> TrainState:
    if agent.target_update == "online":
        return state
    online, target = state.params, _copy(state)
    if isinstance(target, dict):
        online = {name: online[name] for name in target}
    if agent.target_update == "polyak":
        return state.replace(target_params=optax.incremental_update(online, target, agent.polyak))
    # The clock may jump by many steps, so test for passing the period, not for landing on it.
    elapsed = state.since_target_sync + int(agent.target_unit == "updates")
    target = optax.tree.where(elapsed >= agent.target_period, online, target)
    return state.replace(target_params=target, since_target_sync=elapsed % agent.target_period)


def _copy(state: TrainState) -> Any:
    if state.target_params is None:
        raise InputError("this state has no target network; call target_network.start in init")
    return state.target_params
