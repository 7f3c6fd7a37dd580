"""Frame stacks are built on the device, so that only each step's newest frame is uploaded.

The actor and the learner each hold the latest stack [B, depth, H, W], so a frame crosses twice.
For any other observation the stack is None, and nothing here changes anything.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.core.spec import Spec
from jaxrl_book.core.stream import TimeStep, Trajectory


def is_stacked(spec: Spec) -> bool:
    return spec.parts[0].layout == "frames"


def push(stack: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
    """The stack after a step that shows one frame, and that step showing the whole stack."""
    if stack is None:
        return None, timestep
    frame = timestep.obs[:, None]
    shifted = jnp.concatenate([stack[:, 1:], frame], axis=1)
    stack = jnp.where(timestep.first[:, None, None, None], frame, shifted)
    return stack, timestep.replace(obs=stack)


def to_upload(spec: Spec, trajectory: Trajectory) -> Trajectory:
    """Without the first row's frame, which was the previous trajectory's last."""
    if not is_stacked(spec):
        return trajectory
    timestep = trajectory.timestep
    return trajectory.replace(timestep=timestep.replace(obs=timestep.obs[1:]))


def unfold(stack: Any, uploaded: Trajectory) -> tuple[Any, Trajectory]:
    """From the stack at the first row: the stack at the last, and the trajectory with them all."""
    if stack is None:
        return None, uploaded
    timestep, (streams, depth) = uploaded.timestep, stack.shape[:2]
    film = jnp.concatenate([stack.swapaxes(0, 1), timestep.obs])
    newest = depth - 1 + jnp.arange(len(timestep.first))[:, None]
    episode_start = jax.lax.cummax(jnp.where(timestep.first, newest, 0))
    position = jnp.maximum(newest[..., None] + jnp.arange(1 - depth, 1), episode_start[..., None])

    def stacks_at(position: jax.Array) -> jax.Array:
        return film.at[position, jnp.arange(streams)[:, None]].get(mode="promise_in_bounds")

    # The newest frames come straight from the film, so that replay gathers nothing to store them.
    obs = jnp.concatenate([stacks_at(position[..., :-1]), film[depth - 1 :, :, None]], axis=2)
    return stacks_at(position[-1]), uploaded.replace(timestep=timestep.replace(obs=obs))
