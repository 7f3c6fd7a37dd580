"""The two halves of an asynchronous update: a worker computes a gradient, the owner applies it."""

from typing import Any, NamedTuple

import jax

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import Policy, TrainState, running_statistics
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.runners.learn_step import LearnerState, Totals, on_policy_batch, prepared


class Copy(NamedTuple):
    """A worker's own parameters, and the number of updates that they had had."""

    policy: Policy
    updates: jax.Array

    @classmethod
    def of(cls, train: TrainState) -> "Copy":
        return cls(train.policy, train.updates)

    def into(self, train: TrainState) -> TrainState:
        policy = self.policy
        return train.replace(
            params=policy.params, obs_moments=policy.obs_moments, updates=self.updates
        )


class Gradient(NamedTuple):
    grads: Any
    metrics: dict[str, jax.Array]
    updates: jax.Array
    trajectory: Trajectory
    running_statistics: Any  # of the user's own network, if it has any


def own_statistics(agent: Agent, train: TrainState) -> Any:
    """A worker's own optimiser state, or None if the workers share one."""
    return train.opt_state if agent.experience.has_worker_optimizers else None


def compute(
    agent: Agent, train: TrainState, trajectory: Trajectory, previous: Any, key: jax.Array
) -> tuple[Gradient, Any]:
    batch, previous = on_policy_batch(trajectory, previous)
    batch = prepared(agent, batch, key)
    grads, info = agent.gradient(train, agent.objective(train, batch, key))
    measured = running_statistics(info.aux)
    return Gradient(grads, info.metrics, train.updates, trajectory, measured), previous


def apply(
    agent: Agent, state: LearnerState, totals: Totals, gradient: Gradient, statistics: Any
) -> tuple[LearnerState, Totals, Any]:
    train = state.train.with_statistics(gradient.running_statistics)
    totals = totals.add(gradient.metrics | {"staleness": train.updates - gradient.updates})
    fault = state.fault.check_data(gradient.trajectory, train, None)
    if statistics is None:
        train = agent.apply(train, gradient.grads)
    else:
        train = agent.apply(train.replace(opt_state=statistics), gradient.grads)
        statistics = train.opt_state
    train = agent.observe(train, gradient.trajectory)
    fault = fault.check_loss(gradient.metrics["loss"], train.steps)
    return state.replace(train=train, fault=fault), totals, statistics
