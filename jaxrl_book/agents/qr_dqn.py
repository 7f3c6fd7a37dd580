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
from jax import Array
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Beliefs,
    Info,
    Policy,
    Replayed,
    Spec,
    TimeStep,
    TrainState,
    losses,
    masked,
    networks,
    setting,
)
from jaxrl_book.agents import Acted, Carry
from jaxrl_book.agents.parts import exploration, random_shifts, replay, target_network
from jaxrl_book.agents.parts.q_replay import ReplayValueAgent
from jaxrl_book.agents.parts.q_values import of_legal
from jaxrl_book.losses import pick


class QRDQN(ReplayValueAgent):
    """Distributional Q-learning by quantile regression."""

    num_quantiles: int = setting(16, "Values learnt for each action.", at_least=1, at_most=10_000)
    kappa: float | None = setting(
        1.0, "The loss is quadratic within this error. none is plain quantile regression.", above=0
    )

    @property
    def taus(self) -> Array:
        return (jnp.arange(self.num_quantiles, dtype=jnp.float32) + 0.5) / self.num_quantiles

    @property
    def experience(self) -> Replayed:
        """Every `train_every` steps, `batch_size` windows of `n_step` steps from replay."""
        return replay.experience(self, self.n_step)

    def model(self, spec: Spec) -> nn.Module:
        """From observations to values, [..., actions, quantiles]."""
        return networks.QNetwork(self.torso(spec), self.head(spec, self.num_quantiles))

    def init(self, key: Array, spec: Spec) -> TrainState:
        """The online network, its optimiser, and a copy as the target network."""
        return target_network.start(self, super().init(key, spec))

    def action_values(self, policy: Policy, obs: Any) -> Array:
        return self.forward(policy.params, policy, obs).mean(-1)

    def beliefs(self, state: TrainState, carry: Carry, timestep: TimeStep) -> Beliefs:
        quantiles = self.forward(state.params, state, timestep.obs)
        return Beliefs.of_distribution(quantiles).in_units(*self.value_units(state))

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: Array, greedy: bool = False
    ) -> Acted:
        """The legal action of highest Q, or by default with chance epsilon a random one."""
        policy = policy if greedy else self.noisy_policy(policy, key)
        q = self.action_values(policy, timestep.obs)
        index, carry = exploration.select(self, policy, carry, timestep, q, key, greedy)
        return policy.spec.discrete().from_index(index), carry, {}

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        w = replay.window(self, batch.trajectory, self.n_step)
        target_params, keys = target_network.params(self, params, state), jax.random.split(key, 3)

        z, aux = self.forward(params, state, w.obs, key=keys[0], training=True)
        z = pick(z, state.spec.discrete().to_index(w.action))
        z_next = chooser = self.forward(target_params, state, w.next_obs, key=keys[1])
        if self.double_q:
            chooser = self.forward(stop_gradient(params), state, w.next_obs, key=keys[2])
        best = of_legal(state, chooser.mean(-1), w.next_action_mask).argmax(-1)
        target = w.reward[:, None] + w.discount[:, None] * pick(z_next, best)
        if self.target_fn is not None:
            target = self.target_fn(self.transition(params, state, w, key))

        errors = losses.quantile_loss(z, self.taus, target, self.kappa)
        loss = masked.mean(batch.weight * errors, w.valid, axis_name)
        td_error = (target.mean(-1) - z.mean(-1)) * w.valid
        metrics = {"q": masked.mean(z.mean(-1), w.valid, axis_name)}
        return loss, Info(metrics, td_error, priorities=errors * w.valid, aux=aux)

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """One gradient step on one batch from replay."""
        state = self.begin_update(state, batch, key, axis_name)  # checks the arguments
        batch = random_shifts.shifted(batch, state.spec, self.random_shift, key, axis_name)
        loss = self.objective(state, batch, key, axis_name)  # `loss`, of the parameters alone
        return self.descend(state, loss, axis_name)  # takes its gradient, and calls `apply`

    def apply(self, state: TrainState, grads: Any) -> TrainState:
        state = self.optimizer_step(
            state, grads
        )  # by default Adam, at a rate that falls over the run
        return self.sync_target(state)  # by default a copy, every `target_period` updates
