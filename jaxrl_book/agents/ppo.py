"""PPO: reuse a rollout for several steps, but stop paying for moving far from the acting policy.

    ratio = pi(a | s) / pi_old(a | s)
    G_t   = r + gamma ((1 - lambda) V_old(s') + lambda G_t+1),   A = G - V_old(s)
    loss  = mean[ -min(ratio A, clip(ratio, 1 - eps, 1 + eps) A) + c_v (G - V)^2 - c_e entropy ]

G, the lambda-return, and A are fixed before the first step. With an LSTM, a minibatch is whole
sequences, replayed from the memory that the actor had at their start.
Schulman et al. (2017); Graesser and Keng, chapter 7.

One iteration, as a runner drives it:
1. `act` for T = `rollout_length` steps in each environment. The batch has T + 1 rows: the last
   observation is there only to bootstrap from.
2. `update` fixes G and A. Then, `epochs` times, it shuffles the time steps into `minibatches`
   pieces, and takes one optimiser step on the `loss` of each: by default Adam, with a clipped
   gradient and a rate that falls over the run.
3. `observe` updates the statistics that normalise inputs and rewards, and the rollout is dropped.

parts/actor_critic.py has the networks and parts/minibatches.py the epochs.
base.py has the gradient step, and explains `valid`, `weight`, `aux` and `axis_name`.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Info,
    Policy,
    Rollouts,
    Spec,
    TimeStep,
    TrainState,
    masked,
    returns,
    setting,
)
from jaxrl_book.agents import MAIN, Acted, Carry
from jaxrl_book.agents.parts import minibatches
from jaxrl_book.agents.parts.actor_critic import ActorCriticAgent, without_last


class PPO(minibatches.Fields, ActorCriticAgent):
    """Proximal policy optimisation with a clipped surrogate."""

    optimizer_eps: float = 1e-5
    max_grad_norm: float | None = 0.5
    rollout_length: int = 128
    normalize_advantages: bool = True
    normalize_rewards: bool = True
    gae_lambda: float = setting(
        0.95,
        "0 trusts the critic, 1 trusts the rewards.",
        group=MAIN,
        at_least=0,
        at_most=1,
        needs={"target_fn": (None,)},
    )
    clip: float = setting(
        0.2, "How far from 1 the ratio may go and still be rewarded.", group=MAIN, above=0
    )
    lstm_size: int | None = setting(None, "Put an LSTM after each torso.", at_least=1)

    def validate(self) -> None:
        if self.lstm_size is None:
            minibatches.check(self.minibatches, self.rollout_length)

    @property
    def experience(self) -> Rollouts:
        return Rollouts(self.rollout_length)

    @property
    def memory_size(self) -> int | None:
        return self.lstm_size

    def init(self, key: Array, spec: Spec) -> TrainState:
        """An actor, a critic of its own unless `shared_torso`, and one optimiser for both."""
        return super().init(key, spec)

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: Array, greedy: bool = False
    ) -> Acted:
        """Sample from the policy, and keep the sample's log-probability."""
        pi, carry = self.distribution(policy, carry, timestep)
        action, carry = (pi.mode(), carry) if greedy else self.sample(policy, carry, pi, key)
        return action, carry, {"log_prob": pi.log_prob(action)}

    def with_targets(self, state: TrainState, batch: Batch, axis_name: str | None) -> Batch:
        """The batch, with everything that stays fixed during an update in its extras."""
        t = batch.trajectory
        pi, v, _ = self.forward(state.params, state, t.carry, t.timestep)
        segment = self.segment(state, t, v)  # its rewards are in the critic's units
        if self.target_fn is None:
            g = returns.lambda_returns(segment, self.gae_lambda)
        else:
            g = self.target_fn(segment)
        advantage = g - v[:-1]
        if self.normalize_advantages:
            advantage = masked.standardize(advantage, t.valid, axis_name)
        # Data without recorded log-probabilities is taken to come from the current policy.
        log_prob = t.extras.get("log_prob", without_last(pi).log_prob(t.action))
        fixed = stop_gradient({"target": g, "advantage": advantage, "log_prob": log_prob})
        return batch.replace(trajectory=t.replace(extras=t.extras | fixed))

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        if not {"target", "advantage"} <= batch.trajectory.extras.keys():  # not called by `update`
            batch = self.with_targets(state, batch, axis_name)
        t, valid, fixed = batch.trajectory, batch.trajectory.valid, batch.trajectory.extras
        steps = without_last(t.timestep)
        (pi, v, _), aux = self.forward(params, state, t.carry, steps, key=key, training=True)
        log_ratio = jnp.where(valid, pi.log_prob(t.action) - fixed["log_prob"], 0.0)
        ratio, advantage = jnp.exp(log_ratio), fixed["advantage"]
        clipped = jnp.clip(ratio, 1 - self.clip, 1 + self.clip)

        def mean(x: Array) -> Array:
            return masked.mean(batch.weight * x, valid, axis_name)

        policy_loss = mean(-jnp.minimum(ratio * advantage, clipped * advantage))
        value_loss = mean((fixed["target"] - v) ** 2)
        entropy = mean(pi.entropy())
        c_v, c_e = self.value_weight, self.entropy_weight_at(state)
        loss = policy_loss + c_v * value_loss - c_e * entropy
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return loss, Info(metrics | {"kl": mean(ratio - 1 - log_ratio)}, aux=aux)

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """Fix G and A. Then, `epochs` times, shuffle and take a gradient step on each minibatch."""
        state = self.begin_update(state, batch, key, axis_name)  # checks the arguments
        batch = self.with_targets(state, batch, axis_name)
        if self.lstm_size is None:
            return minibatches.over_steps(self, state, batch, key, axis_name)
        return minibatches.over_sequences(self, state, batch, key, axis_name)
