"""The network's passes over a replayed window, with whichever of three options are on: noisy
layers, random shifts and self-prediction."""

from typing import Any

import jax

from jaxrl_book.agents.base import Agent
from jaxrl_book.agents.parts import (
    noisy_layers,
    q_values,
    random_shifts,
    replay,
    self_prediction,
    target_network,
)
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import TrainState
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.losses import Transition

__all__ = ["Fields", "check", "over_window"]


class Fields(noisy_layers.Fields, random_shifts.Fields, self_prediction.Fields):
    pass


def check(agent: Any, spec: Spec) -> None:
    """`q_values.check`, and that no option would bypass a method of a subclass."""
    q_values.check(agent, spec)
    cls, predicts = type(agent), agent.self_prediction is not None
    if predicts and cls.forward is not Agent.forward:
        raise InputError(f"self_prediction would bypass {cls.__name__}.forward")
    if (predicts or agent.random_shift) and cls.n_step_transition is not q_values.n_step_transition:
        name = "self_prediction" if predicts else "random_shift"
        raise InputError(f"{name} would bypass {cls.__name__}.n_step_transition")


def over_window(
    agent: Any,
    params: Any,
    state: TrainState,
    trajectory: Trajectory,
    key: jax.Array,
    axis_name: str | None = None,
) -> tuple[jax.Array, Transition, Any]:
    """As `q_values.n_step_transition`, and then the error of self-prediction: [B], or 0."""
    q, t = noisy_layers.n_step_transition(agent, params, state, trajectory, key)
    if not agent.random_shift and agent.self_prediction is None:
        return q, t, 0.0

    # Each pass below replaces one of those above, which XLA then drops.
    w, spec = replay.window(agent, trajectory, agent.n_step), state.spec
    online_key, target_key, _ = jax.random.split(key, 3)
    online = noisy_layers.draw(agent, params, online_key)
    obs = random_shifts.shifted(agent, spec, w.obs, key, axis_name)
    if agent.self_prediction is None:
        return agent.forward(online, state, obs), t, 0.0

    slow = noisy_layers.draw(agent, target_network.params(agent, params, state), target_key)
    (features, q), (later, q_next) = (
        self_prediction.features_and_output(agent, weights, spec, agent.inputs(state, x))
        for weights, x in ((online, obs), (slow, w.next_obs))
    )
    t = t._replace(q_target_next=q_values.of_legal(state, q_next, w.next_action_mask))
    return q, t, self_prediction.error(agent, params, spec, trajectory, features, later, axis_name)
