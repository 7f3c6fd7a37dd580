"""DQN: move Q(s, a) towards the rewards that followed, plus the value of the *best* action after.

    target = r_1 + gamma r_2 + ... + gamma^(n-1) r_n + gamma^n max_a' Q_target(s_n, a')
    loss   = mean (target - Q(s, a))^2

The textbook's DQN has n = 1. Its target does not depend on who acted, so old experience can be
replayed. The default here is n = 3, which is a little biased by older policies and learns faster.
Mnih et al. (2015); Graesser and Keng, chapter 4.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Info,
    Policy,
    Replayed,
    Spec,
    TimeStep,
    TrainState,
    Transition,
    losses,
    masked,
    setting,
)
from jaxrl_book.agents import Acted, Agent, Carry
from jaxrl_book.agents.parts import (
    exploration,
    noisy_layers,
    passes,
    q_values,
    replay,
    target_network,
)
from jaxrl_book.losses import pick


def q_learning_target(t: Transition) -> jax.Array:
    return losses.q_learning_target(t.reward, t.discount, t.q_target_next)


def double_q_target(t: Transition) -> jax.Array:
    return losses.double_q_target(t.reward, t.discount, t.q_target_next, t.q_online_next)


class DQN(
    replay.Fields,
    q_values.NStepFields,
    target_network.Fields,
    exploration.Fields,
    passes.Fields,
    Agent,
):
    """Q-learning from replayed experience."""

    final_rate_fraction: float = 0.05
    n_step: int = 3
    huber_delta: float | None = setting(
        None, "Use the Huber loss, which is linear beyond this error.", above=0
    )

    check = passes.check
    model = q_values.network
    n_step_transition = q_values.n_step_transition
    target_params = target_network.params
    initial_carry = exploration.initial_carry
    explore = exploration.choose
    epsilon = exploration.epsilon

    @property
    def experience(self) -> Replayed:
        return replay.experience(self, self.n_step)

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        return target_network.start(self, super().init(key, spec))

    def action_values(self, policy: Policy, obs: Any) -> jax.Array:
        return self.forward(policy.params, policy, obs)

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: jax.Array, greedy: bool = False
    ) -> Acted:
        policy = policy if greedy else noisy_layers.acting(self, policy, key)
        q = self.action_values(policy, timestep.obs)
        index = exploration.best_or_explore(self, policy, carry, timestep, q, key, greedy)
        return policy.spec.discrete().from_index(index), carry, {}

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        valid = batch.trajectory.valid[0]
        q, t, aux_loss = passes.over_window(self, params, state, batch.trajectory, key, axis_name)
        target_fn = self.target_fn or (double_q_target if self.double_q else q_learning_target)
        q_taken, target = pick(q, t.action), stop_gradient(target_fn(t))

        errors = losses.td_loss(q_taken, target, self.huber_delta)
        loss = masked.mean(batch.weight * (errors + aux_loss), valid, axis_name)
        td_error = (target - q_taken) * valid
        metrics = {"q": masked.mean(q_taken, valid, axis_name)}
        return loss, Info(metrics, td_error, priorities=jnp.abs(td_error))
