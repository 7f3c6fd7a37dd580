"""PPO: reuse a rollout for several steps, but stop paying for moving far from the acting policy.

    ratio = pi(a | s) / pi_old(a | s)
    loss  = mean[ -min(ratio A, clip(ratio, 1 - eps, 1 + eps) A) + c_v (G - V)^2 - c_e entropy ]

G is the lambda-return and A = G - V_old; both are fixed before the first step.
Schulman et al. (2017); Graesser and Keng, chapter 7.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from jaxrl_book.agents.policy_based import ActorCriticAgent
from jaxrl_book.core import masked, returns
from jaxrl_book.core.experience import Rollouts
from jaxrl_book.core.state import Info, TrainState
from jaxrl_book.core.stream import Batch
from jaxrl_book.errors import InputError
from jaxrl_book.settings import setting


class Samples(NamedTuple):
    obs: Any
    action: jax.Array
    old_log_prob: jax.Array
    target: jax.Array
    advantage: jax.Array
    weight: jax.Array
    valid: jax.Array


class PPO(ActorCriticAgent):
    """Proximal policy optimisation with a clipped surrogate."""

    final_rate_fraction: float = 0.05
    optimizer_eps: float = 1e-5
    max_grad_norm: float | None = 0.5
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
    epochs: int = setting(4, "Passes over each rollout.", at_least=1)
    minibatches: int = setting(4, "Optimiser steps in each pass.", at_least=1)

    def validate(self) -> None:
        if self.rollout_length % self.minibatches:
            raise InputError(
                f"minibatches ({self.minibatches}) must divide rollout_length "
                f"({self.rollout_length})"
            )

    @property
    def experience(self) -> Rollouts:
        return Rollouts(self.rollout_length)

    def samples(self, state: TrainState, batch: Batch, axis_name: str | None) -> Samples:
        """Everything that stays fixed during an update."""
        trajectory, valid = batch.trajectory, batch.trajectory.valid
        pi, segment = self.read(state.params, state, trajectory)
        if self.target_fn is None:
            g = returns.lambda_returns(segment, self.gae_lambda)
        else:
            g = self.target_fn(segment)
        # Data without recorded log-probabilities is taken to come from the current policy.
        old_log_prob = trajectory.extras.get("log_prob", pi.log_prob(trajectory.action))
        advantage = self.advantages(g, segment, valid, axis_name)
        obs = jax.tree.map(lambda x: x[:-1], trajectory.timestep.obs)
        weight = jnp.broadcast_to(batch.weight, valid.shape)
        fixed = Samples(obs, trajectory.action, old_log_prob, g, advantage, weight, valid)
        return stop_gradient(jax.tree.map(jnp.asarray, fixed))

    def surrogate(
        self, params: Any, state: TrainState, s: Samples, axis_name: str | None
    ) -> tuple[jax.Array, Info]:
        outputs: Any = self.model(state.spec).apply({"params": params}, self.inputs(state, s.obs))
        pi, value, _ = outputs
        log_ratio = jnp.where(s.valid, pi.log_prob(s.action) - s.old_log_prob, 0.0)
        ratio = jnp.exp(log_ratio)
        clipped = jnp.clip(ratio, 1 - self.clip, 1 + self.clip)

        def mean(x: jax.Array) -> jax.Array:
            return masked.mean(s.weight * x, s.valid, axis_name)

        policy_loss = -mean(jnp.minimum(ratio * s.advantage, clipped * s.advantage))
        value_loss = mean((s.target - value) ** 2)
        entropy = mean(pi.entropy())
        loss = policy_loss + self.value_weight * value_loss - self.entropy_bonus(state) * entropy
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return loss, Info(metrics | {"kl": mean(ratio - 1 - log_ratio)})

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        return self.surrogate(params, state, self.samples(state, batch, axis_name), axis_name)

    def update(
        self, state: TrainState, batch: Batch, key: jax.Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """`epochs * minibatches` optimiser steps.

        A minibatch is a random set of time steps from every stream, so it is the same however the
        streams are spread over devices. A batch too short for that is split sample by sample.
        """
        batch.check(state.spec)
        samples = self.samples(state, batch, axis_name)
        if len(samples.valid) % self.minibatches:
            samples = jax.tree.map(lambda x: x.reshape(-1, 1, *x.shape[2:]), samples)
        if (rows := len(samples.valid)) % self.minibatches:
            raise InputError(f"minibatches ({self.minibatches}) must divide the {rows} samples")

        def step(state: TrainState, chosen: jax.Array) -> tuple[TrainState, Info]:
            s = jax.tree.map(lambda x: x[chosen], samples)
            return self.descend(state, lambda p: self.surrogate(p, state, s, axis_name), axis_name)

        orders = jax.random.uniform(key, (self.epochs, rows)).argsort()
        state, infos = jax.lax.scan(step, state, orders.reshape(self.epochs * self.minibatches, -1))
        return state, jax.tree.map(jnp.mean, infos)
