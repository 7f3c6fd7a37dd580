"""Divide rewards by the running deviation of the discounted return.

Call `start` in `init`, and `follow` in `act`. `Agent.observe` then keeps the deviation up to date.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.core.moments import Moments
from jaxrl_book.core.state import Carry, TrainState
from jaxrl_book.core.stream import TimeStep, Trajectory
from jaxrl_book.settings import Settings, setting


class Fields(Settings):
    normalize_rewards: bool = setting(
        False, "Divide rewards by the running deviation of the discounted return."
    )


def start(agent: Fields, state: TrainState) -> TrainState:
    return state.replace(return_moments=Moments.empty()) if agent.normalize_rewards else state


def initial_carry(agent: Fields, streams: int) -> Carry:
    return {"return": jnp.zeros(streams)} if agent.normalize_rewards else {}


def follow(agent: Any, carry: Carry, timestep: TimeStep) -> Carry:
    """The carry, with this step's reward in each environment's running return."""
    if not agent.normalize_rewards:
        return carry
    total = agent.gamma * carry.get("return", 0.0) + agent.rewards(timestep)
    return carry | {"return": jnp.where(timestep.first, 0.0, total)}


def observe(
    agent: Fields, state: TrainState, trajectory: Trajectory, axis_name: str | None
) -> TrainState:
    if not agent.normalize_rewards:
        return state

    def advance(carry: Carry, timestep: TimeStep) -> tuple[Carry, jax.Array]:
        carry = follow(agent, carry, timestep)
        return carry, carry["return"]

    steps = trajectory.timestep.replace(obs=None)
    before = trajectory.carry.get("return", 0.0 * steps.reward[0])
    totals = jax.lax.scan(advance, {"return": before}, steps)[1][1:]
    seen = state.return_moments.update(totals, trajectory.valid, axis_name)
    return state.replace(return_moments=seen)


def deviation(agent: Fields, state: TrainState) -> jax.Array | float:
    return jnp.sqrt(state.return_moments.variance + 1e-8) if agent.normalize_rewards else 1.0


def scaled(agent: Fields, state: TrainState, reward: jax.Array) -> jax.Array:
    if not agent.normalize_rewards:
        return reward
    return jnp.clip(reward / deviation(agent, state), -10.0, 10.0)
