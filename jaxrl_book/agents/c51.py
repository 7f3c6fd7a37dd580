"""C51: learn the distribution of the return, as probabilities p(s, a) on fixed atoms z.

    a*     = argmax_a' sum_i z_i p_target(s_n, a')_i
    target = p_target(s_n, a*), moved to r_1 + ... + gamma^(n-1) r_n + gamma^n z, projected onto z
    loss   = mean cross_entropy(target, p(s, a))

The paper has n = 1, and the default here is 3. With `normalize_rewards`, as in the default preset,
the atoms are fixed in the network's units, which follow the returns that the agent has seen.
Bellemare, Dabney and Munos (2017).

One iteration, as a runner drives it:
1. `act` in every environment, and store the steps in replay.
2. After `warmup_steps`, every `train_every` steps earn `train_batches` updates, by default one.
   All environments count, so with 8 of them and a `train_every` of 8, an `act` earns about one.
3. Each update gets `batch_size` windows of `n_step` steps, sampled uniformly unless `prioritized`.
4. It takes one optimiser step on their `loss`, and now and then copies the online network to the
   target network.

`double_q`, `target_fn`, advantage learning, a peaked start, noisy layers, random shifts and
self-prediction are off by default. parts/ has those options, and parts/target_network.py the sync.
base.py has the gradient step, and explains `valid`, `weight`, `aux` and `axis_name`.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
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
    losses,
    masked,
    networks,
    setting,
)
from jaxrl_book.agents import Acted, Carry
from jaxrl_book.agents.parts import (
    advantage_learning,
    exploration,
    peaked_start,
    random_shifts,
    replay,
    target_network,
)
from jaxrl_book.agents.parts.q_replay import ReplayValueAgent
from jaxrl_book.agents.parts.q_values import of_legal
from jaxrl_book.losses import pick


class C51(ReplayValueAgent):
    """Categorical distributional Q-learning."""

    num_atoms: int = setting(51, "Points in the support.", at_least=2)
    v_min: float | None = setting(
        None,
        "Lowest return that can be represented, in your units. With neither end given, "
        "normalize_rewards fits the support to the task; otherwise none is -100.",
    )
    v_max: float | None = setting(None, "Highest return that can be represented; none is 100.")
    value_scale: float = setting(
        1.0,
        "The usual size of a value. The atoms grow with it, so only a temperature notices.",
        above=0,
        needs={
            "normalize_rewards": (True,),
            "v_min": (None,),
            "v_max": (None,),
            "exploration": ("boltzmann",),
        },
    )
    advantage_learning: float | None = setting(
        None,
        "Lower each target by this share of its action's gap to the best, to widen the gaps.",
        above=0,
        at_most=1,
        needs={"target_fn": (None,)},
    )
    initial_spread: float | None = setting(
        None, "Start each distribution as a peak this wide at 0; none starts it flat.", above=0
    )

    def validate(self) -> None:
        low, high = self.support
        if isinstance(low, float) and isinstance(high, float) and low >= high:  # if not traced
            raise InputError(f"v_min ({low}) must be below v_max ({high})")

    @property
    def normalizes_rewards(self) -> bool:
        """Given a support, the loss is the same in any units, so it keeps the user's."""
        return self.normalize_rewards and self.v_min is None and self.v_max is None

    @property
    def support(self) -> tuple[float, float]:
        """The lowest and the highest atom, in the network's units."""
        # Normalised returns have all been within 5, which leaves room for better ones.
        end = 6 * self.value_scale if self.normalizes_rewards else 100.0
        return -end if self.v_min is None else self.v_min, end if self.v_max is None else self.v_max

    @property
    def atoms(self) -> Array:
        return jnp.linspace(*self.support, self.num_atoms, dtype=jnp.float32)

    @property
    def experience(self) -> Replayed:
        """Every `train_every` steps, `batch_size` windows of `n_step` steps from replay."""
        return replay.experience(self, self.n_step)

    def model(self, spec: Spec) -> nn.Module:
        """From observations to logits, [..., actions, atoms]."""
        return networks.QNetwork(self.torso(spec), self.head(spec, self.num_atoms))

    def init_params(self, key: Array, spec: Spec) -> Any:
        params, spread = super().init_params(key, spec), self.initial_spread
        return params if spread is None else peaked_start.peaked(params, self.atoms, spread)

    def init(self, key: Array, spec: Spec) -> TrainState:
        """The online network, its optimiser, and a copy as the target network."""
        return target_network.start(self, super().init(key, spec))

    def action_values(self, policy: Policy, obs: Any) -> Array:
        return nn.softmax(self.forward(policy.params, policy, obs)) @ self.atoms

    def beliefs(self, state: TrainState, carry: Carry, timestep: TimeStep) -> Beliefs:
        """For people to look at; learning does not use it."""
        masses = nn.softmax(self.forward(state.params, state, timestep.obs))
        return Beliefs.of_distribution(self.atoms, masses).in_units(*self.value_units(state))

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
        # Up to n steps as one. `discount` is gamma to their number, or 0 after a termination.
        w = replay.window(self, batch.trajectory, self.n_step)
        target_params, keys = target_network.params(self, params, state), jax.random.split(key, 3)
        z = self.atoms

        # Only this pass is differentiated. In training, `forward` also returns `aux`.
        logits, aux = self.forward(params, state, w.obs, key=keys[0], training=True)
        if self.advantage_learning is not None:
            w = advantage_learning.penalized(state, w, logits, z, self.advantage_learning)
        logits = pick(logits, state.spec.discrete().to_index(w.action))
        next_logits = chooser = self.forward(target_params, state, w.next_obs, key=keys[1])
        if self.double_q:
            chooser = self.forward(stop_gradient(params), state, w.next_obs, key=keys[2])
        best = of_legal(state, nn.softmax(chooser) @ z, w.next_action_mask).argmax(-1)
        p_next = nn.softmax(pick(next_logits, best))
        moved = w.reward[:, None] + w.discount[:, None] * z
        target = losses.project(moved, p_next, z)  # clip, and split between neighbours
        if self.target_fn is not None:
            t = self.transition(params, state, w, key).with_values(nn.softmax)
            target = stop_gradient(self.target_fn(t, z))

        cross_entropy = losses.cross_entropy(logits, target)
        loss = masked.mean(batch.weight * cross_entropy, w.valid, axis_name)
        # The priority is the part of the loss that learning can remove: the KL divergence.
        kl = jnp.maximum(cross_entropy + xlogy(target, target).sum(-1), 0.0)
        q = jnp.exp(nn.log_softmax(logits)) @ z
        metrics = {"q": masked.mean(q, w.valid, axis_name)}
        return loss, Info(metrics, (target @ z - q) * w.valid, priorities=kl * w.valid, aux=aux)

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """One gradient step on one batch from replay."""
        state = self.begin_update(state, batch, key, axis_name)  # checks the arguments
        batch = random_shifts.shifted(batch, state.spec, self.random_shift, key, axis_name)
        loss = self.objective(state, batch, key, axis_name)  # `loss`, of the parameters alone
        return self.descend(state, loss, axis_name)  # takes its gradient, and calls `apply`

    def apply(self, state: TrainState, grads: Any) -> TrainState:
        state = self.optimizer_step(state, grads)  # by default Adam, at a falling rate
        return self.sync_target(state)  # by default a copy, every `target_period` updates
