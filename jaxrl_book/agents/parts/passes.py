"""The passes over a replayed window, for a loss that is to honour every option of DQN."""

from typing import Any

from jax import Array

from jaxrl_book.agents.parts.q_replay import ReplayValueAgent
from jaxrl_book.core.state import TrainState
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.losses import Transition

__all__ = ["over_window"]


def over_window(
    agent: ReplayValueAgent,
    params: Any,
    state: TrainState,
    trajectory: Trajectory,
    key: Array,
    axis_name: str | None = None,
) -> tuple[Array, Transition, float]:
    """`n_step_transition` with noise, and a term for the loss: 0, as `objective` adds the rest."""
    return *agent.n_step_transition(params, state, trajectory, key), 0.0
