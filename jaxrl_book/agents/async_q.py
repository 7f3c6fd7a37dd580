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

from jaxrl_book import (
    Batch,
    Info,
    Policy,
    Spec,
    StaleRollouts,
    TimeStep,
    TrainState,
    Trajectory,
    losses,
    masked,
    returns,
    setting,
)
from jaxrl_book.agents import Acted, Agent, Carry
from jaxrl_book.agents.dqn import q_learning_target
from jaxrl_book.agents.parts import exploration, q_values, target_network
from jaxrl_book.agents.sarsa import sarsa_target
from jaxrl_book.losses import pick


class AsyncValueAgent(q_values.Fields, target_network.Fields, exploration.Fields, Agent):
    final_rate_fraction: float = 0.05
    max_grad_norm: float | None = 40.0
    layer_norm: bool = True
    epsilon_end: float = 0.2
    epsilon_ladder: float | None = 2.0
    target_period: int = 1_000
    target_unit: Literal["updates", "steps"] = "steps"
    rollout_length: int = setting(5, "Steps per environment in each gradient.", at_least=1)
    shared_optimizer: bool = setting(True, "Workers share the optimiser's statistics.")

    check = q_values.check
    model = q_values.network
    one_step_transitions = q_values.one_step_transitions
    sarsa_transitions = q_values.sarsa_transitions
    target_params = target_network.params
    initial_carry = exploration.initial_carry
    explore = exploration.choose
    epsilon = exploration.epsilon

    @property
    def experience(self) -> StaleRollouts:
        return StaleRollouts(self.rollout_length, shared_optimizer=self.shared_optimizer)

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        return target_network.start(self, super().init(key, spec))

    def action_values(self, policy: Policy, obs: Any) -> jax.Array:
        return self.forward(policy.params, policy, obs)

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: jax.Array, greedy: bool = False
    ) -> Acted:
        q = self.action_values(policy, timestep.obs)
        index = exploration.best_or_explore(self, policy, carry, timestep, q, key, greedy)
        return policy.spec.discrete().from_index(index), carry, {}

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
        q_taken = pick(q[:-1], state.spec.discrete().to_index(trajectory.action))[: len(target)]
        valid = trajectory.valid[: len(target)]

        loss = masked.segment_sum(batch.weight * 0.5 * losses.td_loss(q_taken, target), valid)
        return loss, Info({"q": masked.mean(q_taken, valid, axis_name)}, (target - q_taken) * valid)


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
        best = q_values.of_legal(state, q_target, trajectory.timestep.action_mask).max(-1)
        segment = returns.Segment(t.reward, t.discount, trajectory.continues, best)
        return self.target_fn(segment) if self.target_fn else returns.lambda_returns(segment, 1.0)
