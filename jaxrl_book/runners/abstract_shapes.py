"""What tracing an agent tells, before anything compiles: shapes, metrics and scratch space."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend.footprint import scratch_of, size_of
from jaxrl_book.core.state import Info, TrainState
from jaxrl_book.core.stream import Batch, TimeStep, Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.runners.learn_step import LearnStep, prepared


class AbstractShapes(NamedTuple):
    """Shapes on one device. `scratch` is in bytes, and covers one update with its batch."""

    train: TrainState
    buffer_state: Any
    trajectory: Trajectory
    scratch: int
    metric_names: list[str]


def abstract_shapes(agent: Agent, learner: LearnStep) -> AbstractShapes:
    needs, key = agent.experience, np.zeros(2, np.uint32)
    length = learner.round_length(agent)

    def blank(key: jax.Array) -> Any:
        train = agent.init(key, learner.spec)
        buffer_state = learner.empty_buffer(agent, train)
        return train, buffer_state, learner.blank_trajectory(agent, train, length)

    def update(train: TrainState, batch: Batch, key: jax.Array) -> tuple[Any, Info]:
        batch = prepared(agent, batch, key)
        if not needs.is_asynchronous:
            return agent.update(train, batch, key)
        return agent.descend(train, agent.objective(train, batch, key))

    train, buffer_state, trajectory = jax.eval_shape(blank, key)
    steps, size = needs.batch_shape(learner.streams, learner.spec.time_limit)
    batch = _batch_like(trajectory, steps, size // learner.shards)
    if needs.replay and not needs.replay.stride:
        batch = batch.replace(trajectory=batch.trajectory.replace(carry={}))
    program, (_, info) = jax.make_jaxpr(update, return_shape=True)(train, batch, key)
    _check_info(agent, info, batch)
    names = ["loss", *(name for name in info.metrics if name != "loss")]
    if needs.is_asynchronous:
        names.append("staleness")
    return AbstractShapes(
        train, buffer_state, trajectory, size_of(batch) + scratch_of(program.jaxpr), names
    )


def heeds_masks(agent: Agent, train: TrainState) -> bool:
    """Whether `act` does anything at all with an action mask."""
    carry, timestep = agent.initial_carry(train.spec, 1), TimeStep.blank(train.spec, 1)

    def act(mask: jax.Array, policy: Any, key: jax.Array) -> jax.Array:
        return agent.act(policy, carry, timestep.replace(action_mask=mask), key)[0]

    inputs = timestep.action_mask, train.policy, np.zeros(2, np.uint32)
    return 0 in jax.export.export(jax.jit(act))(*inputs).module_kept_var_idx


def _batch_like(trajectory: Trajectory, length: int, size: int) -> Batch:
    def resized(tree: Any, *axes: int) -> Any:
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(axes + x.shape[len(axes) :], x.dtype), tree
        )

    timestep = resized(trajectory.timestep, length + 1, size)
    action, extras = resized((trajectory.action, trajectory.extras), length, size)
    windows = Trajectory(timestep, action, extras, resized(trajectory.carry, size))
    return Batch(windows, jax.ShapeDtypeStruct((size,), jnp.float32))


def _check_info(agent: Agent, info: Info, batch: Batch) -> None:
    name, needs = type(agent).__name__, agent.experience
    if "loss" not in info.metrics:
        raise InputError(f"the metrics from {name}.update must include 'loss'")
    for metric, value in info.metrics.items():
        if value.shape:
            raise InputError(f"{name}'s metric {metric!r} must be one number, not {value.shape}")
    if needs.replay and needs.replay.priorities:
        found = getattr(info.priorities, "shape", None)
        if found != batch.weight.shape:
            raise InputError(
                f"prioritised replay needs Info.priorities of shape {batch.weight.shape} from "
                f"{name}, not {found}"
            )
