"""Frame stacks are built on the device, so that only each step's newest frame is uploaded.

The actor and the learner each hold the latest stack [B, depth, H, W], so a frame crosses twice.
For any other observation the stack is None, and nothing here changes anything.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.core.spec import Spec
from jaxrl_book.core.stream import TimeStep, Trajectory
from jaxrl_book.envs.images import push_frame


def is_stacked(spec: Spec) -> bool:
    return spec.parts[0].layout == "frames"


def push(stack: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
    """The stack after a step that shows one frame, and that step showing the whole stack."""
    if stack is None:
        return None, timestep
    stack = push_frame(stack, timestep.obs[:, None], timestep.first, jnp)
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
    timestep = uploaded.timestep
    later = jax.tree.map(lambda x: x[1:], timestep.replace(obs=None)).replace(obs=timestep.obs)
    last, stacked = jax.lax.scan(push, stack, later)
    obs = jnp.concatenate([stack[None], stacked.obs])
    return last, uploaded.replace(timestep=timestep.replace(obs=obs))
