"""C51: learn the distribution of the return, as probabilities p(s, a) on fixed atoms z.

    a*     = argmax_a' sum_i z_i p_target(s', a')_i
    target = p_target(s', a*), moved to r + gamma z and projected back onto z
    loss   = mean cross_entropy(target, p(s, a))

Bellemare, Dabney and Munos (2017).
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.scipy.special import xlogy

from jaxrl_book.agents.value_based import ReplayAgent, choices
from jaxrl_book.core import masked
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import Info, Policy, TrainState
from jaxrl_book.core.stream import Batch
from jaxrl_book.core.values import Transition, pick, project
from jaxrl_book.errors import InputError
from jaxrl_book.networks.q import QHead, QNetwork
from jaxrl_book.settings import setting


class C51(ReplayAgent):
    """Categorical distributional Q-learning."""

    final_rate_fraction: float = 0.05
    n_step: int = 3
    num_atoms: int = setting(51, "Points in the support.", at_least=2)
    v_min: float = setting(-100.0, "Lowest return that can be represented.")
    v_max: float = setting(100.0, "Highest return that can be represented.")

    def validate(self) -> None:
        super().validate()
        if type(self.v_min) is type(self.v_max) is float and self.v_min >= self.v_max:
            raise InputError(f"v_min ({self.v_min}) must be below v_max ({self.v_max})")

    @property
    def atoms(self) -> jax.Array:
        return jnp.linspace(self.v_min, self.v_max, self.num_atoms)

    def model(self, spec: Spec) -> nn.Module:
        head = QHead(choices(spec).count, self.style, self.dueling, self.num_atoms)
        return QNetwork(self.torso(spec), head)

    def action_values(self, policy: Policy, obs: Any) -> jax.Array:
        return nn.softmax(self.forward(policy.params, policy, obs)) @ self.atoms

    def categorical_target(self, t: Transition, atoms: jax.Array) -> jax.Array:
        chooser = t.q_online_next if self.double_q else t.q_target_next
        next_probs = pick(t.q_target_next, (chooser @ atoms).argmax(-1))
        return project(t.reward[:, None] + t.discount[:, None] * atoms, next_probs, atoms)

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        valid = batch.trajectory.valid[0]
        logits, t = self.n_step_transition(params, state, batch.trajectory)
        t = t._replace(
            q_target=nn.softmax(t.q_target),
            q_target_next=nn.softmax(t.q_target_next),
            q_online_next=nn.softmax(t.q_online_next),
        )
        target = stop_gradient((self.target_fn or self.categorical_target)(t, self.atoms))
        log_probs = nn.log_softmax(pick(logits, t.action))
        cross_entropy = -(target * log_probs).sum(-1)
        loss = masked.mean(batch.weight * cross_entropy, valid, axis_name)

        # The priority is the part of the loss that learning can remove: the KL divergence.
        kl = jnp.maximum(cross_entropy + xlogy(target, target).sum(-1), 0.0)
        q = jnp.exp(log_probs) @ self.atoms
        metrics = {"q": masked.mean(q, valid, axis_name)}
        return loss, Info(metrics, (target @ self.atoms - q) * valid, priorities=kl * valid)
