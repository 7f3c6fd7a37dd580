"""Asynchronous value learning: many workers decorrelate experience, so no replay is needed.

    one-step Q      target = r + gamma max_a' Q_target(s', a')
    one-step SARSA  target = r + gamma Q_target(s', a'), a' being the action really taken
    n-step Q        target = r + gamma r' + ... + gamma^n max_a' Q_target(s_n, a')
    loss            = sum_t 0.5 (target - Q(s, a))^2

Mnih et al. (2016).
"""

import abc
from typing import Any, Literal

import jax
from jax.lax import stop_gradient

from jaxrl_book.agents.dqn import q_learning_target
from jaxrl_book.agents.sarsa import sarsa_target
from jaxrl_book.agents.value_based import TargetAgent, choices
from jaxrl_book.core import masked, returns
from jaxrl_book.core.experience import StaleRollouts
from jaxrl_book.core.state import Info, TrainState
from jaxrl_book.core.stream import Batch, Trajectory
from jaxrl_book.core.values import pick
from jaxrl_book.settings import setting


class AsyncValueAgent(TargetAgent):
    final_rate_fraction: float = 0.05
    max_grad_norm: float | None = 40.0
    layer_norm: bool = True
    epsilon_end: float = 0.2
    epsilon_ladder: float | None = 2.0
    target_period: int = 1_000
    target_unit: Literal["updates", "steps"] = "steps"
    rollout_length: int = setting(5, "Steps per environment in each gradient.", at_least=1)
    shared_optimizer: bool = setting(True, "Workers share the optimiser's statistics.")

    @property
    def experience(self) -> StaleRollouts:
        return StaleRollouts(self.rollout_length, shared_optimizer=self.shared_optimizer)

    @abc.abstractmethod
    def targets(
        self, state: TrainState, trajectory: Trajectory, q: jax.Array, q_target: jax.Array
    ) -> jax.Array:
        """A target for each step, from the first on, that has one."""

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        trajectory = batch.trajectory
        q = self.forward(params, state, trajectory.timestep.obs)
        q_target = self.forward(self.target_params(params, state), state, trajectory.timestep.obs)
        target = stop_gradient(self.targets(state, trajectory, q, q_target))
        q_taken = pick(q[:-1], choices(state.spec).to_index(trajectory.action))[: len(target)]
        td_error, valid = target - q_taken, trajectory.valid[: len(target)]

        loss = masked.segment_sum(batch.weight * 0.5 * td_error**2, valid)
        return loss, Info({"q": masked.mean(q_taken, valid, axis_name)}, td_error * valid)


class AsyncQ(AsyncValueAgent):
    """Asynchronous one-step Q-learning."""

    def targets(
        self, state: TrainState, trajectory: Trajectory, q: jax.Array, q_target: jax.Array
    ) -> jax.Array:
        steps = self.one_step_transitions(state, trajectory, q, q_target)
        return (self.target_fn or q_learning_target)(steps)


class AsyncSARSA(AsyncValueAgent):
    """Asynchronous one-step SARSA."""

    @property
    def experience(self) -> StaleRollouts:
        return StaleRollouts(self.rollout_length, True, self.shared_optimizer)

    def targets(
        self, state: TrainState, trajectory: Trajectory, q: jax.Array, q_target: jax.Array
    ) -> jax.Array:
        steps = self.sarsa_transitions(state, trajectory, q, q_target)
        return (self.target_fn or sarsa_target)(steps)


class AsyncNStepQ(AsyncValueAgent):
    """Asynchronous n-step Q-learning."""

    def targets(
        self, state: TrainState, trajectory: Trajectory, q: jax.Array, q_target: jax.Array
    ) -> jax.Array:
        t = self.one_step_transitions(state, trajectory, q, q_target)
        segment = returns.Segment(t.reward, t.discount, trajectory.continues, q_target.max(-1))
        return self.target_fn(segment) if self.target_fn else returns.lambda_returns(segment, 1.0)
