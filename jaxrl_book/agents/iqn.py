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
    Transition,
    losses,
    masked,
    networks,
    setting,
)
from jaxrl_book.agents import Acted, Agent, Carry
from jaxrl_book.agents.parts import (
    exploration,
    noisy_layers,
    q_values,
    random_shifts,
    replay,
    target_network,
)

_SAMPLES = {"at_least": 1, "at_most": 10_000}


class IQN(
    replay.Fields,
    q_values.NStepFields,
    target_network.Fields,
    exploration.Fields,
    noisy_layers.Fields,
    random_shifts.Fields,
    Agent,
):
    """Distributional Q-learning with an implicit quantile network."""

    final_rate_fraction: float = 0.05
    n_step: int = 3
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

    check = q_values.check
    initial_carry = exploration.initial_carry
    explore = exploration.choose

    @property
    def experience(self) -> Replayed:
        return replay.experience(self, self.n_step)

    def model(self, spec: Spec) -> nn.Module:
        head = networks.QHead(
            spec.discrete().count, self.style, self.dueling, None, self.head_sizes
        )
        return networks.ImplicitQNetwork(self.torso(spec), head, self.num_cosines)

    def init_params(self, key: jax.Array, spec: Spec) -> Any:
        return self.model(spec).init(key, spec.zero_obs(1), jnp.zeros((1, 1)))["params"]

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        return target_network.start(self, super().init(key, spec))

    def forward(
        self, params: Any, policy: Policy | TrainState, obs: Any, taus: jax.Array | None = None
    ) -> Any:
        """[..., actions, N] at `taus` [..., N], or else at `policy_samples` even levels."""
        if taus is None:
            taus = (jnp.arange(self.policy_samples) + 0.5) / self.policy_samples
        return self.model(policy.spec).apply({"params": params}, self.inputs(policy, obs), taus)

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

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        w, keys = replay.window(self, batch.trajectory, self.n_step), jax.random.split(key, 4)
        sizes = self.num_samples, self.target_samples, self.policy_samples
        rows = masked.row_keys(keys[0], len(w.valid), axis_name)
        levels = jax.vmap(lambda key: jax.random.uniform(key, (sum(sizes),)))(rows)
        taus, target_taus, policy_taus = jnp.split(levels, [sizes[0], sum(sizes[:2])], axis=-1)

        slow = noisy_layers.draw(self, target_network.params(self, params, state), keys[1])
        frozen = noisy_layers.draw(self, stop_gradient(params), keys[2])
        t = Transition(
            action=state.spec.discrete().to_index(w.action),
            reward=w.reward,
            discount=w.discount,
            q_target=self.forward(slow, state, w.obs, target_taus),
            q_target_next=self.forward(slow, state, w.next_obs, target_taus),
            q_online_next=self.forward(frozen, state, w.next_obs, target_taus),
        )
        t = q_values.among_legal(state, t, w)
        if self.target_fn is None:
            z = self.forward(frozen if self.double_q else slow, state, w.next_obs, policy_taus)
            chooser = q_values.of_legal(state, z, w.next_action_mask)
            target = losses.quantile_target(t.reward, t.discount, t.q_target_next, chooser)
        else:
            target = self.target_fn(t)

        obs = random_shifts.shifted(self, state.spec, w.obs, key, axis_name)
        z = self.forward(noisy_layers.draw(self, params, keys[3]), state, obs, taus)
        taken = losses.pick(z, t.action)
        errors = losses.quantile_loss(taken, taus, target, self.kappa)
        loss, q = masked.mean(batch.weight * errors, w.valid, axis_name), taken.mean(-1)
        metrics = {"q": masked.mean(q, w.valid, axis_name)}
        return loss, Info(metrics, (target.mean(-1) - q) * w.valid, priorities=errors * w.valid)
