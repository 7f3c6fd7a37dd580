"""PPO: reuse a rollout for several steps, but stop paying for moving far from the acting policy.

    ratio = pi(a | s) / pi_old(a | s)
    loss  = mean[ -min(ratio A, clip(ratio, 1 - eps, 1 + eps) A) + c_v (G - V)^2 - c_e entropy ]

G is the lambda-return and A = G - V_old; both are fixed before the first step. With an LSTM, a
minibatch is whole sequences, replayed from the memory that the actor had at their start.
Schulman et al. (2017); Graesser and Keng, chapter 7.
"""

from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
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
from jaxrl_book.agents.parts import actor_critic, minibatches


class PPO(minibatches.Fields, actor_critic.CriticFields, Agent):
    """Proximal policy optimisation with a clipped surrogate."""

    final_rate_fraction: float = 0.05
    optimizer_eps: float = 1e-5
    max_grad_norm: float | None = 0.5
    activation: Literal["relu", "relu6", "selu", "tanh"] = "tanh"
    rollout_length: int = 128
    normalize_advantages: bool = True
    normalize_rewards: bool = True
    gae_lambda: float = setting(
        0.95,
        "0 trusts the critic, 1 trusts the rewards.",
        at_least=0,
        at_most=1,
        needs={"target_fn": (None,)},
    )
    clip: float = setting(0.2, "How far from 1 the ratio may go and still be rewarded.", above=0)
    lstm_size: int | None = setting(None, "Put an LSTM after each torso.", at_least=1)

    check = actor_critic.check
    init_params = actor_critic.init_params
    forward = actor_critic.forward  # type: ignore[assignment]
    read = actor_critic.read
    beliefs = actor_critic.beliefs
    entropy_bonus = actor_critic.entropy_bonus
    advantages = actor_critic.advantages

    def validate(self) -> None:
        if self.lstm_size is None and self.rollout_length % self.minibatches:
            raise InputError(
                f"minibatches ({self.minibatches}) must divide rollout_length "
                f"({self.rollout_length})"
            )

    @property
    def experience(self) -> Rollouts:
        return Rollouts(self.rollout_length)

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

    def with_targets(self, state: TrainState, batch: Batch, axis_name: str | None) -> Batch:
        """The batch, with everything that stays fixed during an update in its extras."""
        trajectory = batch.trajectory
        pi, segment = self.read(state.params, state, trajectory)
        if self.target_fn is None:
            g = returns.lambda_returns(segment, self.gae_lambda)
        else:
            g = self.target_fn(segment)
        fixed = {
            "target": g,
            "advantage": self.advantages(g, segment, trajectory.valid, axis_name),
            # Data without recorded log-probabilities is taken to come from the current policy.
            "log_prob": trajectory.extras.get("log_prob", pi.log_prob(trajectory.action)),
        }
        extras = trajectory.extras | stop_gradient(fixed)
        return batch.replace(trajectory=trajectory.replace(extras=extras))

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        if not {"target", "advantage"} <= batch.trajectory.extras.keys():
            batch = self.with_targets(state, batch, axis_name)
        trajectory, valid, fixed = batch.trajectory, batch.trajectory.valid, batch.trajectory.extras
        steps = jax.tree.map(lambda x: x[:-1], trajectory.timestep)
        pi, value, _ = self.forward(params, state, trajectory.carry, steps)
        log_ratio = jnp.where(valid, pi.log_prob(trajectory.action) - fixed["log_prob"], 0.0)

        def mean(x: jax.Array) -> jax.Array:
            return masked.mean(batch.weight * x, valid, axis_name)

        policy_loss = mean(losses.clipped_surrogate(log_ratio, fixed["advantage"], self.clip))
        value_loss = mean(losses.td_loss(value, fixed["target"]))
        entropy = mean(pi.entropy())
        loss = policy_loss + self.value_weight * value_loss - self.entropy_bonus(state) * entropy
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return loss, Info(metrics | {"kl": mean(jnp.exp(log_ratio) - 1 - log_ratio)})

    def update(
        self, state: TrainState, batch: Batch, key: jax.Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """`epochs * minibatches` optimiser steps, each on `loss`."""
        self.check_batch(state, batch, key)
        batch = self.with_targets(state, batch, axis_name)
        passes = minibatches.over_steps if self.lstm_size is None else minibatches.over_sequences
        return passes(self, state, batch, key, axis_name)
