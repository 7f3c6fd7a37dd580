"""IMPALA: actor-critic on rollouts from a slightly older policy mu, corrected by V-trace.

    rho_t = min(max_rho, pi(a_t | s_t) / mu(a_t | s_t)),   c_t the same with max_c
    v_t   = V_t + rho_t (r_t + gamma V_t+1 - V_t) + gamma c_t (v_t+1 - V_t+1)
    A_t   = rho_t (r_t + gamma v_t+1 - V_t)
    loss  = sum [ -log pi(a_t | s_t) A_t + c_v (v_t - V_t)^2 - c_e entropy ]

The sum is over time and environments, which the published step size assumes. With `--actors`, the
actors never wait for the newest policy. Without, mu is pi, and v is the n-step return.
Espeholt et al. (2018).
"""

from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_book import (
    Batch,
    Info,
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
from jaxrl_book.agents.parts import (
    actor_critic,
)


class IMPALA(actor_critic.CriticFields, Agent):
    """Importance-weighted actor-critic, for actors that lag behind the learner."""

    final_rate_fraction: float = 0.0
    max_grad_norm: float | None = 40.0
    activation: Literal["relu", "relu6", "selu", "tanh"] = "tanh"
    rollout_length: int = 20
    normalize_rewards: bool = True
    max_rho: float = setting(1.0, "Limit on the ratio that weighs each step.", above=0)
    max_c: float = setting(
        1.0,
        "Limit on the ratio that carries later steps back.",
        at_least=0,
        needs={"target_fn": (None,)},
    )
    lstm_size: int | None = setting(None, "Put an LSTM after each torso.", at_least=1)

    check = actor_critic.check
    init_params = actor_critic.init_params
    forward = actor_critic.forward  # type: ignore[assignment]
    read = actor_critic.read
    beliefs = actor_critic.beliefs
    entropy_bonus = actor_critic.entropy_bonus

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
        log_prob = pi.log_prob(trajectory.action)
        # Data without recorded log-probabilities is taken to come from the current policy.
        log_ratio = log_prob - trajectory.extras.get("log_prob", log_prob)
        if self.target_fn is None:
            v = returns.vtrace(segment, log_ratio, self.max_rho, self.max_c)
        else:
            v = self.target_fn(segment)
        advantage = returns.vtrace_advantages(segment, log_ratio, v, self.max_rho)
        if self.normalize_advantages:
            advantage = masked.standardize(advantage, valid, axis_name)

        squared_error = losses.td_loss(segment.value[:-1], v)
        steps = losses.policy_gradient(log_prob, advantage)
        steps += self.value_weight * squared_error - self.entropy_bonus(state) * pi.entropy()
        seen = {
            "value_loss": squared_error,
            "entropy": pi.entropy(),
            "log_ratio": jnp.abs(log_ratio),
        }
        metrics = {name: masked.mean(x, valid, axis_name) for name, x in seen.items()}
        return masked.batch_sum(batch.weight * steps, valid, axis_name), Info(metrics)
