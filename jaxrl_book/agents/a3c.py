"""A3C: actor-critic workers that each follow the gradient of their own, slightly old, parameters.

    A_t  = n-step return - V(s_t)
    loss = sum_t [ 0.5 A_t^2 - log pi(a_t | s_t) stop_gradient(A_t) - c_e entropy ]

Gradients are applied one at a time as they arrive. Averaging them would be A2C.
Mnih et al. (2016).
"""

from typing import Any, Literal

import flax.linen as nn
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
    losses,
    masked,
    returns,
    setting,
)
from jaxrl_book.agents import Acted, Agent, Carry
from jaxrl_book.agents.parts import actor_critic


def n_step_return(segment: returns.Segment) -> jax.Array:
    """All the rewards up to the end of the segment, then the value there."""
    return returns.lambda_returns(segment, 1.0)


class A3C(actor_critic.CriticFields, Agent):
    """Asynchronous advantage actor-critic, feed-forward or with an LSTM."""

    final_rate_fraction: float = 0.05
    max_grad_norm: float | None = 40.0
    activation: Literal["relu", "relu6", "selu", "tanh"] = "tanh"
    rollout_length: int = 16
    normalize_rewards: bool = True
    lstm_size: int | None = setting(None, "Put an LSTM after each torso.", at_least=1)
    shared_optimizer: bool = setting(True, "Workers share the optimiser's statistics.")

    check = actor_critic.check
    init_params = actor_critic.init_params
    forward = actor_critic.forward  # type: ignore[assignment]
    read = actor_critic.read
    beliefs = actor_critic.beliefs
    entropy_bonus = actor_critic.entropy_bonus
    advantages = actor_critic.advantages

    @property
    def experience(self) -> StaleRollouts:
        return StaleRollouts(self.rollout_length, shared_optimizer=self.shared_optimizer)

    def model(self, spec: Spec) -> nn.Module:
        return actor_critic.network(self, spec, self.lstm_size)

    def initial_carry(self, spec: Spec, streams: int) -> Carry:
        return actor_critic.initial_carry(self, spec, streams, self.lstm_size)

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        return actor_critic.start(self, super().init(key, spec))

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: jax.Array, greedy: bool = False
    ) -> Acted:
        pi, carry = actor_critic.step(self, policy, carry, timestep)
        action = pi.mode() if greedy else pi.sample(key)
        return action, carry, {"log_prob": pi.log_prob(action)}

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        trajectory, valid = batch.trajectory, batch.trajectory.valid
        pi, segment = self.read(params, state, trajectory)
        g = stop_gradient((self.target_fn or n_step_return)(segment))
        squared_error = losses.td_loss(segment.value[:-1], g)
        advantage = self.advantages(g, segment, valid, axis_name)

        steps = losses.policy_gradient(pi.log_prob(trajectory.action), advantage)
        steps += self.value_weight * squared_error - self.entropy_bonus(state) * pi.entropy()
        metrics = {
            "value_loss": masked.mean(squared_error, valid, axis_name),
            "entropy": masked.mean(pi.entropy(), valid, axis_name),
        }
        return masked.segment_sum(batch.weight * steps, valid), Info(metrics)
