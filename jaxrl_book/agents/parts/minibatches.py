"""Several passes over one rollout, each in several optimiser steps on the agent's `loss`.

Put whatever must stay fixed meanwhile, such as targets, in the trajectory's `extras` first.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.core.state import Info, TrainState
from jaxrl_book.core.stream import Batch, Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.settings import Settings, setting

__all__ = ["Fields", "over_steps"]


class Fields(Settings):
    epochs: int = setting(4, "Passes over each rollout.", at_least=1)
    minibatches: int = setting(4, "Optimiser steps in each pass.", at_least=1)


def over_steps(
    agent: Any, state: TrainState, batch: Batch, key: jax.Array, axis_name: str | None = None
) -> tuple[TrainState, Info]:
    """`loss` gets N separate steps, as a batch of one-step trajectories: [2, N].

    A minibatch is a random set of time steps from every stream, so it is the same however the
    streams are spread over devices. A batch too short for that is split sample by sample.
    """
    t = jax.tree.map(jnp.asarray, batch.trajectory)
    before, after = (
        jax.tree.map(lambda x, s=s: x[s], t.timestep) for s in (slice(-1), slice(1, None))
    )
    steps = before, after, t.action, t.extras, jnp.broadcast_to(batch.weight, t.valid.shape)
    if len(t.action) % agent.minibatches:
        steps = jax.tree.map(lambda x: x.reshape(-1, 1, *x.shape[2:]), steps)

    def minibatch(chosen: jax.Array) -> Batch:
        rows = jax.tree.map(lambda x: x[chosen].reshape(1, -1, *x.shape[2:]), steps)
        timestep = jax.tree.map(lambda *pair: jnp.concatenate(pair), *rows[:2])
        return Batch(Trajectory(timestep, *rows[2:4]).as_separate(), rows[4][0])

    return _epochs(agent, state, minibatch, len(steps[-1]), key, axis_name)


def _epochs(
    agent: Any, state: TrainState, minibatch: Any, count: int, key: jax.Array, axis_name: str | None
) -> tuple[TrainState, Info]:
    if count % agent.minibatches:
        raise InputError(f"minibatches ({agent.minibatches}) must divide the {count} samples")

    def one_step(state: TrainState, row: Any) -> tuple[TrainState, dict[str, jax.Array]]:
        batch, key = minibatch(row[0]), row[1]
        state, info = agent.descend(
            state, lambda p: agent.loss(p, state, batch, key, axis_name), axis_name
        )
        return state, info.metrics

    total = agent.epochs * agent.minibatches
    orders = jax.random.uniform(key, (agent.epochs, count)).argsort().reshape(total, -1)
    keys = jax.random.split(jax.random.fold_in(key, 1), total)
    state, metrics = jax.lax.scan(one_step, state, (orders, keys))
    return state, Info(jax.tree.map(jnp.mean, metrics))
