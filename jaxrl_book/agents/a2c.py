"""Advantage actor-critic: a learnt value V(s) is both the baseline and the bootstrap.

    A_t  = G_t - V(s_t)
    loss = mean[ -log pi(a_t | s_t) A_t + c_v (G_t - V(s_t))^2 - c_e entropy ]

The two agents differ only in G_t: an n-step return, or the lambda-return, for which A_t is the
generalised advantage estimate.
Mnih et al. (2016); Schulman et al. (2016); Graesser and Keng, chapter 6.
"""

import abc
from typing import Any, Literal

import jax
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Info,
    InputError,
    Policy,
    Rollouts,
    Spec,
    TimeStep,
    TrainState,
    losses,
    masked,
    returns,
    setting,
)
from jaxrl_book.agents import Acted, Agent, Carry
from jaxrl_book.agents.parts import actor_critic


class A2C(actor_critic.CriticFields, Agent):
    learning_rate: float = 2e-3
    final_rate_fraction: float = 0.05
    activation: Literal["relu", "relu6", "selu", "tanh"] = "tanh"
    rollout_length: int = 16

    check = actor_critic.check
    init_params = actor_critic.init_params
    forward = actor_critic.forward  # type: ignore[assignment]
    read = actor_critic.read
    beliefs = actor_critic.beliefs
    entropy_bonus = actor_critic.entropy_bonus
    model = actor_critic.network
    initial_carry = actor_critic.initial_carry
    advantages = actor_critic.advantages

    @property
    def experience(self) -> Rollouts:
        return Rollouts(self.rollout_length)

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        return actor_critic.start(self, super().init(key, spec))

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: jax.Array, greedy: bool = False
    ) -> Acted:
        pi, carry = actor_critic.step(self, policy, carry, timestep)
        action = pi.mode() if greedy else pi.sample(key)
        return action, carry, {"log_prob": pi.log_prob(action)}

    @abc.abstractmethod
    def targets(self, segment: returns.Segment) -> jax.Array:
        """G_t for every step."""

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
        g = stop_gradient((self.target_fn or self.targets)(segment))
        advantage = self.advantages(g, segment, valid, axis_name)

        def mean(x: jax.Array) -> jax.Array:
            return masked.mean(batch.weight * x, valid, axis_name)

        policy_loss = mean(losses.policy_gradient(pi.log_prob(trajectory.action), advantage))
        value_loss = mean(losses.td_loss(segment.value[:-1], g))
        entropy = mean(pi.entropy())
        loss = policy_loss + self.value_weight * value_loss - self.entropy_bonus(state) * entropy
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return loss, Info(metrics)


class A2CNStep(A2C):
    """Advantage actor-critic with n-step returns."""

    n_step: int | None = setting(
        None,
        "Rewards in each return. none takes all up to the end of the rollout.",
        at_least=1,
        needs={"target_fn": (None,)},
    )

    def validate(self) -> None:
        if (self.n_step or 0) > self.rollout_length:
            raise InputError(f"n_step must be at most rollout_length, {self.rollout_length}")

    def targets(self, segment: returns.Segment) -> jax.Array:
        return returns.n_step_returns(segment, self.n_step or len(segment.reward))


class A2CGAE(A2C):
    """Advantage actor-critic with generalised advantage estimation."""

    gae_lambda: float = setting(
        0.95,
        "0 trusts the critic, 1 trusts the rewards.",
        at_least=0,
        at_most=1,
        needs={"target_fn": (None,)},
    )

    def targets(self, segment: returns.Segment) -> jax.Array:
        return returns.lambda_returns(segment, self.gae_lambda)
