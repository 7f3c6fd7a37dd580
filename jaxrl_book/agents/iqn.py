"""IQN: learn the return's whole quantile function, z(s, a, tau), with the level tau as an input.

    tau_i, tau_j, tau_k ~ uniform(0, 1)
    a*       = argmax_a' mean_k z_target(s', a', tau_k)
    target_j = r + gamma z_target(s', a*, tau_j)
    loss     = sum_i mean_j |tau_i - [u < 0]| huber(u),   u = target_j - z(s, a, tau_i)

It acts on the mean over evenly spaced levels, where the paper samples those too. The paper has one
step, and the default here is 3. Dabney et al. (2018b).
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

_SAMPLES = {"at_least": 1, "at_most": 10_000}


class IQN(ReplayValueAgent):
    """Distributional Q-learning with an implicit quantile network."""

    num_samples: int = setting(8, "Levels at which each prediction is trained.", **_SAMPLES)
    target_samples: int = setting(8, "Levels in each target.", **_SAMPLES)
    policy_samples: int = setting(8, "Levels averaged to choose an action.", **_SAMPLES)
    num_cosines: int = setting(64, "Cosines that encode a level.", at_least=1)
    head_sizes: tuple[int, ...] = setting(
        (64,), "Dense layers after the level joins, which run once for each level.", at_least=1
    )
    kappa: float | None = setting(
        1.0, "The loss is quadratic within this error. none is plain quantile regression.", above=0
    )

    @property
    def experience(self) -> Replayed:
        """Every `train_every` steps, `batch_size` windows of `n_step` steps from replay."""
        return replay.experience(self, self.n_step)

    def model(self, spec: Spec) -> nn.Module:
        head = self.head(spec, sizes=self.head_sizes)
        return networks.ImplicitQNetwork(self.torso(spec), head, self.num_cosines)

    def init_params(self, key: Array, spec: Spec) -> Any:
        return self.model(spec).init(key, spec.zero_obs(1), jnp.zeros((1, 1)))["params"]

    def init(self, key: Array, spec: Spec) -> TrainState:
        """The online network, its optimiser, and a copy as the target network."""
        return target_network.start(self, super().init(key, spec))

    def forward(
        self,
        params: Any,
        policy: Policy | TrainState,
        obs: Any,
        taus: Array | None = None,
        *,
        key: Array | None = None,
        training: bool = False,
    ) -> Any:
        """[..., actions, N] at `taus` [..., N], or else at `policy_samples` even levels."""
        if taus is None:
            taus = (jnp.arange(self.policy_samples, dtype=jnp.float32) + 0.5) / self.policy_samples
        model, inputs = self.model(policy.spec), self.inputs(policy, obs)
        return self.apply_model(model, params, inputs, taus, key=key, training=training)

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
        w, keys = replay.window(self, batch.trajectory, self.n_step), jax.random.split(key, 4)
        sizes = self.num_samples, self.target_samples, self.policy_samples
        rows = masked.row_keys(keys[0], len(w.valid), axis_name)
        levels = jax.vmap(lambda key: jax.random.uniform(key, (sum(sizes),), jnp.float32))(rows)
        tau_i, tau_j, tau_k = jnp.split(levels, [sizes[0], sum(sizes[:2])], axis=-1)
        target_params = self.with_noise(target_network.params(self, params, state), keys[1])

        z, aux = self.forward(params, state, w.obs, tau_i, key=keys[3], training=True)
        z = pick(z, state.spec.discrete().to_index(w.action))
        z_next = self.forward(target_params, state, w.next_obs, tau_j)
        chooser = (
            self.with_noise(stop_gradient(params), keys[2]) if self.double_q else target_params
        )
        q_next = self.forward(chooser, state, w.next_obs, tau_k).mean(-1)
        best = of_legal(state, q_next, w.next_action_mask).argmax(-1)
        target = w.reward[:, None] + w.discount[:, None] * pick(z_next, best)
        if self.target_fn is not None:
            target = self.target_fn(self.transition(params, state, w, key, tau_j))

        errors = losses.quantile_loss(z, tau_i, target, self.kappa)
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
