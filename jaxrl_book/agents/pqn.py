"""PQN: Q-learning with no replay and no target network, kept steady by layer normalisation.

    G_t  = r_t + gamma ((1 - lambda) max_a Q(s_t+1, a) + lambda G_t+1)
    loss = mean (G - Q(s, a))^2 / 2

Many environments supply the variety that replay would. G is fixed before a rollout's first
optimiser step, and exploring does not cut it. Gallici et al. (2024).
"""

import dataclasses
from typing import Any

import jax
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Info,
    InputError,
    Policy,
    Rollouts,
    Segment,
    Spec,
    TimeStep,
    TrainState,
    losses,
    masked,
    networks,
    returns,
    setting,
)
from jaxrl_book.agents import Acted, Agent, Carry
from jaxrl_book.agents.parts import (
    exploration,
    minibatches,
    q_values,
)


class PQN(minibatches.Fields, q_values.Fields, exploration.Fields, Agent):
    """Parallelised Q-learning from fresh rollouts."""

    optimizer = "radam"
    final_rate_fraction: float = 0.0
    max_grad_norm: float | None = 10.0
    layer_norm: bool = True
    rollout_length: int = setting(32, "Steps per environment in each update.", at_least=1)
    q_lambda: float = setting(
        0.65,
        "0 trusts the next value, 1 trusts the rewards.",
        at_least=0,
        at_most=1,
        needs={"target_fn": (None,)},
    )

    check = q_values.check
    model = q_values.network
    initial_carry = exploration.initial_carry
    explore = exploration.choose

    def validate(self) -> None:
        if self.rollout_length % self.minibatches:
            raise InputError(
                f"minibatches ({self.minibatches}) must divide rollout_length "
                f"({self.rollout_length})"
            )

    @property
    def experience(self) -> Rollouts:
        return Rollouts(self.rollout_length)

    @property
    def style(self) -> networks.Style:
        """`layer_norm` covers the convolutions too."""
        return dataclasses.replace(super().style, conv_norm=self.layer_norm)

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        """There is no target network to add."""
        return super().init(key, spec)

    def action_values(self, policy: Policy, obs: Any) -> jax.Array:
        return self.forward(policy.params, policy, obs)

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: jax.Array, greedy: bool = False
    ) -> Acted:
        q = self.action_values(policy, timestep.obs)
        index = exploration.best_or_explore(self, policy, carry, timestep, q, key, greedy)
        return policy.spec.discrete().from_index(index), carry, {}

    def with_targets(self, state: TrainState, batch: Batch) -> Batch:
        """The batch, with G in its extras."""
        t = batch.trajectory
        q = self.action_values(state.policy, t.timestep.obs)
        q = q_values.of_legal(state, q, t.timestep.action_mask)
        segment = Segment(self.rewards(t.timestep)[1:], t.discounts(self.gamma), t.continues, q)
        if self.target_fn is None:
            g = returns.q_lambda_returns(segment, self.q_lambda)
        else:
            g = self.target_fn(segment._replace(value=q.max(-1)))
        return batch.replace(trajectory=t.replace(extras=t.extras | {"target": stop_gradient(g)}))

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        t = batch.trajectory
        t = t if "target" in t.extras else self.with_targets(state, batch).trajectory
        values = self.forward(params, state, jax.tree.map(lambda x: x[:-1], t.timestep.obs))
        q = losses.pick(values, state.spec.discrete().to_index(t.action))
        errors = 0.5 * losses.td_loss(q, t.extras["target"])
        metrics = {"q": masked.mean(q, t.valid, axis_name)}
        loss = masked.mean(batch.weight * errors, t.valid, axis_name)
        return loss, Info(metrics, (t.extras["target"] - q) * t.valid)

    def update(
        self, state: TrainState, batch: Batch, key: jax.Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """`epochs * minibatches` optimiser steps, each on `loss`."""
        self.check_batch(state, batch, key)
        return minibatches.over_steps(self, state, self.with_targets(state, batch), key, axis_name)
