"""IMPALA: actor-critic on rollouts from a slightly older policy mu, corrected by V-trace.

    rho_t = min(max_rho, pi(a_t | s_t) / mu(a_t | s_t)),   c_t the same with max_c
    v_t   = V_t + rho_t (r_t + gamma V_t+1 - V_t) + gamma c_t (v_t+1 - V_t+1)
    A_t   = rho_t (r_t + gamma v_t+1 - V_t)
    loss  = sum [ -log pi(a_t | s_t) A_t + c_v (v_t - V_t)^2 - c_e entropy ]

The sum is over time and environments, which the published step size assumes. With `--actors`, the
actors never wait for the newest policy. Without, mu is pi, and v is the n-step return.
Espeholt et al. (2018).
"""

from typing import Any

from jax import Array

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
from jaxrl_book.agents import Acted, Carry
from jaxrl_book.agents.parts.actor_critic import ActorCriticAgent, without_last


class IMPALA(ActorCriticAgent):
    """Importance-weighted actor-critic, for actors that lag behind the learner."""

    final_rate_fraction: float = 0.0
    max_grad_norm: float | None = 40.0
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

    @property
    def experience(self) -> Rollouts:
        return Rollouts(self.rollout_length)

    @property
    def memory_size(self) -> int | None:
        return self.lstm_size

    def init(self, key: Array, spec: Spec) -> TrainState:
        """The actor, the critic, and one optimiser for all the weights."""
        return super().init(key, spec)

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: Array, greedy: bool = False
    ) -> Acted:
        """Sample from the policy, and keep the sample's log-probability."""
        pi, carry = self.distribution(policy, carry, timestep)
        action, carry = (pi.mode(), carry) if greedy else self.sample(policy, carry, pi, key)
        return action, carry, {"log_prob": pi.log_prob(action)}

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        t, valid = batch.trajectory, batch.trajectory.valid
        (pi, v, _), aux = self.forward(params, state, t.carry, t.timestep, key=key, training=True)
        pi, segment = without_last(pi), self.segment(state, t, v)
        log_prob = pi.log_prob(t.action)
        # Data without recorded log-probabilities is taken to come from the current policy.
        log_ratio = log_prob - t.extras.get("log_prob", log_prob)
        if self.target_fn is None:
            target = returns.vtrace(segment, log_ratio, self.max_rho, self.max_c)
        else:
            target = self.target_fn(segment)
        advantage = returns.vtrace_advantages(segment, log_ratio, target, self.max_rho)
        if self.normalize_advantages:
            advantage = masked.standardize(advantage, valid, axis_name)

        squared_error = losses.td_loss(v[:-1], target)
        steps = -log_prob * advantage + self.value_weight * squared_error
        steps -= self.entropy_weight_at(state) * pi.entropy()
        seen = {"value_loss": squared_error, "entropy": pi.entropy(), "log_ratio": abs(log_ratio)}
        metrics = {name: masked.mean(x, valid, axis_name) for name, x in seen.items()}
        return masked.batch_sum(batch.weight * steps, valid, axis_name), Info(metrics, aux=aux)

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """One optimiser step on a rollout, whichever policy collected it."""
        state = self.begin_update(state, batch, key, axis_name)
        return self.descend(state, self.objective(state, batch, key, axis_name), axis_name)
