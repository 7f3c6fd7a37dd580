"""PQN: Q-learning with no replay and no target network, kept steady by layer normalisation.

    G_t  = r_t + gamma ((1 - lambda) max_a Q(s_t+1, a) + lambda G_t+1)
    loss = mean (G - Q(s, a))^2 / 2

Many environments supply the variety that replay would. G is fixed before a rollout's first
optimiser step, and exploring does not cut it. Gallici et al. (2024).
"""

import dataclasses
from typing import Any

import jax
from jax import Array
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Info,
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
from jaxrl_book.agents import MAIN, Acted, Carry
from jaxrl_book.agents.parts import exploration, minibatches
from jaxrl_book.agents.parts.q_values import (
    ValueAgent,
    of_legal,
)
from jaxrl_book.losses import pick


class PQN(minibatches.Fields, ValueAgent):
    """Parallelised Q-learning from fresh rollouts."""

    optimizer = "radam"
    final_rate_fraction: float = 0.0
    max_grad_norm: float | None = 10.0
    layer_norm: bool = True
    rollout_length: int = setting(
        32, "Steps per environment in each update.", group=MAIN, at_least=1
    )
    q_lambda: float = setting(
        0.65,
        "0 trusts the next value, 1 trusts the rewards.",
        at_least=0,
        at_most=1,
        needs={"target_fn": (None,)},
    )

    def validate(self) -> None:
        minibatches.check(self.minibatches, self.rollout_length)

    @property
    def experience(self) -> Rollouts:
        return Rollouts(self.rollout_length)

    @property
    def style(self) -> networks.Style:
        """`layer_norm` covers the convolutions too."""
        return dataclasses.replace(super().style, conv_norm=self.layer_norm)

    def init(self, key: Array, spec: Spec) -> TrainState:
        """One Q-network and its optimiser. It bootstraps from itself."""
        return super().init(key, spec)

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: Array, greedy: bool = False
    ) -> Acted:
        """The legal action of highest Q, or by default with chance epsilon a random one."""
        q = self.action_values(policy, timestep.obs)
        index, carry = exploration.select(self, policy, carry, timestep, q, key, greedy)
        return policy.spec.discrete().from_index(index), carry, {}

    def with_targets(self, state: TrainState, batch: Batch) -> Batch:
        """The batch, with G in its extras."""
        t = batch.trajectory
        q = self.action_values(state.policy, t.timestep.obs)
        best = of_legal(state, q, t.timestep.action_mask).max(-1)
        reward = self.rewards(self.normalized(state, t.timestep))[1:]
        segment = Segment(reward, t.discounts(self.gamma), t.continues, best)
        if self.target_fn is None:
            g = returns.lambda_returns(segment, self.q_lambda)
        else:
            g = self.target_fn(segment)
        return batch.replace(trajectory=t.replace(extras=t.extras | {"target": stop_gradient(g)}))

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        t = batch.trajectory
        t = t if "target" in t.extras else self.with_targets(state, batch).trajectory
        obs, g = jax.tree.map(lambda x: x[:-1], t.timestep.obs), t.extras["target"]
        q, aux = self.forward(params, state, obs, key=key, training=True)
        q = pick(q, state.spec.discrete().to_index(t.action))
        loss = masked.mean(batch.weight * 0.5 * losses.td_loss(q, g), t.valid, axis_name)
        return loss, Info({"q": masked.mean(q, t.valid, axis_name)}, (g - q) * t.valid, aux=aux)

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """Fix G. Then, `epochs` times, shuffle the steps and descend `loss` on each minibatch."""
        state = self.begin_update(state, batch, key, axis_name)
        return minibatches.over_steps(self, state, self.with_targets(state, batch), key, axis_name)
