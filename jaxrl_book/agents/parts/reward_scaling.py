"""Divide rewards by the running deviation of the discounted return.

The carry holds each environment's return so far, and the state the moments of those returns.
"""

import jax
import jax.numpy as jnp

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.moments import Moments
from jaxrl_book.core.state import Carry
from jaxrl_book.core.stream import TimeStep, Trajectory


def followed(agent: Agent, carry: Carry, timestep: TimeStep) -> Carry:
    """The carry, with this step's reward in each environment's running return."""
    total = agent.gamma * carry.get("return", 0.0) + agent.rewards(timestep)
    return carry | {"return": jnp.where(timestep.first, 0.0, total).astype(jnp.float32)}


def observed(
    agent: Agent, moments: Moments, trajectory: Trajectory, axis_name: str | None
) -> Moments:
    def advance(carry: Carry, timestep: TimeStep) -> tuple[Carry, jax.Array]:
        carry = followed(agent, carry, timestep)
        return carry, carry["return"]

    steps = trajectory.timestep.replace(obs=None)
    before = trajectory.carry.get("return", 0.0 * agent.rewards(steps)[0])
    totals = jax.lax.scan(advance, {"return": jnp.float32(before)}, steps)[1][1:]
    return moments.update(totals, trajectory.valid, axis_name)


def deviation(moments: Moments | None) -> jax.Array | float:
    return 1.0 if moments is None else jnp.sqrt(moments.variance + 1e-8)
