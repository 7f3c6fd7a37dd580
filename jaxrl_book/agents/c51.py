"""C51: learn the distribution of the return, as probabilities p(s, a) on fixed atoms z.

    a*     = argmax_a' sum_i z_i p_target(s_n, a')_i
    target = p_target(s_n, a*), moved to r_1 + ... + gamma^(n-1) r_n + gamma^n z, projected onto z
    loss   = mean cross_entropy(target, p(s, a))

The paper has n = 1, and the default here is 3. Bellemare, Dabney and Munos (2017).
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.scipy.special import xlogy

from jaxrl_book import (
    Batch,
    Beliefs,
    Info,
    InputError,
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


class C51(
    replay.Fields,
    q_values.NStepFields,
    target_network.Fields,
    exploration.Fields,
    passes.Fields,
    Agent,
):
    """Categorical distributional Q-learning."""

    final_rate_fraction: float = 0.05
    n_step: int = 3
    num_atoms: int = setting(51, "Points in the support.", at_least=2)
    v_min: float = setting(-100.0, "Lowest return that can be represented.")
    v_max: float = setting(100.0, "Highest return that can be represented.")

    check = passes.check
    n_step_transition = q_values.n_step_transition
    target_params = target_network.params
    initial_carry = exploration.initial_carry
    explore = exploration.choose
    epsilon = exploration.epsilon

    def validate(self) -> None:
        if type(self.v_min) is type(self.v_max) is float and self.v_min >= self.v_max:
            raise InputError(f"v_min ({self.v_min}) must be below v_max ({self.v_max})")

    @property
    def atoms(self) -> jax.Array:
        return jnp.linspace(self.v_min, self.v_max, self.num_atoms)

    @property
    def experience(self) -> Replayed:
        return replay.experience(self, self.n_step)

    def model(self, spec: Spec) -> nn.Module:
        return q_values.network(self, spec, self.num_atoms)

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        return target_network.start(self, super().init(key, spec))

    def action_values(self, policy: Policy, obs: Any) -> jax.Array:
        return nn.softmax(self.forward(policy.params, policy, obs)) @ self.atoms

    def beliefs(self, state: TrainState, carry: Carry, timestep: TimeStep) -> Beliefs:
        masses = nn.softmax(self.forward(state.params, state, timestep.obs))
        return Beliefs.of_distribution(self.atoms, masses)

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: jax.Array, greedy: bool = False
    ) -> Acted:
        policy = policy if greedy else noisy_layers.acting(self, policy, key)
        q = self.action_values(policy, timestep.obs)
        index = exploration.best_or_explore(self, policy, carry, timestep, q, key, greedy)
        return policy.spec.discrete().from_index(index), carry, {}

    def categorical_target(self, t: Transition, atoms: jax.Array) -> jax.Array:
        chooser = t.q_online_next if self.double_q else t.q_target_next
        return losses.categorical_target(t.reward, t.discount, t.q_target_next, atoms, chooser)

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        valid = batch.trajectory.valid[0]
        logits, t, aux_loss = passes.over_window(
            self, params, state, batch.trajectory, key, axis_name
        )
        t = t._replace(
            q_target=nn.softmax(t.q_target),
            q_target_next=nn.softmax(t.q_target_next),
            q_online_next=nn.softmax(t.q_online_next),
        )
        target = stop_gradient((self.target_fn or self.categorical_target)(t, self.atoms))
        taken = pick(logits, t.action)
        cross_entropy = losses.cross_entropy(taken, target)
        loss = masked.mean(batch.weight * (cross_entropy + aux_loss), valid, axis_name)

        # The priority is the part of the loss that learning can remove: the KL divergence.
        kl = jnp.maximum(cross_entropy + xlogy(target, target).sum(-1), 0.0)
        q = jnp.exp(nn.log_softmax(taken)) @ self.atoms
        metrics = {"q": masked.mean(q, valid, axis_name)}
        return loss, Info(metrics, (target @ self.atoms - q) * valid, priorities=kl * valid)
