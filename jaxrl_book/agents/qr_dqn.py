"""QR-DQN: learn the return's distribution as N values z, at the fixed levels tau_i = (i + 1/2) / N.

    a*       = argmax_a' mean_j z_target(s', a')_j
    target_j = r + gamma z_target(s', a*)_j
    loss     = sum_i mean_j |tau_i - [u < 0]| huber(u),   u = target_j - z(s, a)_i

C51 fixes the values and learns their probabilities; this fixes the probabilities, so it needs no
bounds on the return. The paper has one step, and the default here is 3. Dabney et al. (2018a).
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_book import (
    Batch,
    Beliefs,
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


class QRDQN(
    replay.Fields,
    q_values.NStepFields,
    target_network.Fields,
    exploration.Fields,
    passes.Fields,
    Agent,
):
    """Distributional Q-learning by quantile regression."""

    final_rate_fraction: float = 0.05
    n_step: int = 3
    num_quantiles: int = setting(16, "Values learnt for each action.", at_least=1, at_most=10_000)
    kappa: float | None = setting(
        1.0, "The loss is quadratic within this error. none is plain quantile regression.", above=0
    )

    check = passes.check
    n_step_transition = q_values.n_step_transition
    initial_carry = exploration.initial_carry
    explore = exploration.choose

    @property
    def taus(self) -> jax.Array:
        return (jnp.arange(self.num_quantiles) + 0.5) / self.num_quantiles

    @property
    def experience(self) -> Replayed:
        return replay.experience(self, self.n_step)

    def model(self, spec: Spec) -> nn.Module:
        return q_values.network(self, spec, self.num_quantiles)

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        return target_network.start(self, super().init(key, spec))

    def action_values(self, policy: Policy, obs: Any) -> jax.Array:
        return self.forward(policy.params, policy, obs).mean(-1)

    def beliefs(self, state: TrainState, carry: Carry, timestep: TimeStep) -> Beliefs:
        return Beliefs.of_distribution(self.forward(state.params, state, timestep.obs))

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: jax.Array, greedy: bool = False
    ) -> Acted:
        policy = policy if greedy else noisy_layers.acting(self, policy, key)
        q = self.action_values(policy, timestep.obs)
        index = exploration.best_or_explore(self, policy, carry, timestep, q, key, greedy)
        return policy.spec.discrete().from_index(index), carry, {}

    def quantile_target(self, t: Transition) -> jax.Array:
        chooser = t.q_online_next if self.double_q else t.q_target_next
        return losses.quantile_target(t.reward, t.discount, t.q_target_next, chooser)

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        valid = batch.trajectory.valid[0]
        z, t, aux_loss = passes.over_window(self, params, state, batch.trajectory, key, axis_name)
        taken, target = losses.pick(z, t.action), (self.target_fn or self.quantile_target)(t)
        errors = losses.quantile_loss(taken, self.taus, target, self.kappa)
        loss = masked.mean(batch.weight * (errors + aux_loss), valid, axis_name)
        q = taken.mean(-1)
        metrics = {"q": masked.mean(q, valid, axis_name)}
        return loss, Info(metrics, (target.mean(-1) - q) * valid, priorities=errors * valid)
