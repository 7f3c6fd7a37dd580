"""DQN: move Q(s, a) towards the rewards that followed, plus the value of the *best* action after.

    target = r_1 + gamma r_2 + ... + gamma^(n-1) r_n + gamma^n max_a' Q_target(s_n, a')
    loss   = mean (target - Q(s, a))^2

The textbook's DQN has n = 1. Its target does not depend on who acted, so old experience can be
replayed. The default here is n = 3, which is a little biased by older policies and learns faster.
Mnih et al. (2015); Graesser and Keng, chapter 4.

One iteration, as a runner drives it:
1. `act` in every environment, and store the steps in replay.
2. After `warmup_steps`, every `train_every` steps earn `train_batches` updates, by default one.
   All environments count, so with 8 of them and a `train_every` of 8, an `act` earns about one.
3. Each update gets `batch_size` windows of `n_step` steps, sampled uniformly unless `prioritized`.
4. It takes one optimiser step on their `loss`, and now and then copies the online network to the
   target network.

`double_q`, `target_fn`, noisy layers, random shifts and self-prediction are off by default.
parts/q_replay.py has the options and parts/target_network.py the sync.
base.py has the gradient step, and explains `valid`, `weight`, `aux` and `axis_name`.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Info,
    Policy,
    Replayed,
    Spec,
    TimeStep,
    TrainState,
    losses,
    masked,
    setting,
)
from jaxrl_book.agents import Acted, Carry
from jaxrl_book.agents.parts import exploration, random_shifts, replay, target_network
from jaxrl_book.agents.parts.q_replay import ReplayValueAgent
from jaxrl_book.agents.parts.q_values import of_legal
from jaxrl_book.losses import pick


class DQN(ReplayValueAgent):
    """Q-learning from replayed experience."""

    huber_delta: float | None = setting(
        None, "Use the Huber loss, which is linear beyond this error.", above=0
    )

    @property
    def experience(self) -> Replayed:
        """Every `train_every` steps, `batch_size` windows of `n_step` steps from replay."""
        return replay.experience(self, self.n_step)

    def init(self, key: Array, spec: Spec) -> TrainState:
        """The online network, its optimiser, and a copy as the target network."""
        return target_network.start(self, super().init(key, spec))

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

        # Only this pass is differentiated. In training, `forward` also returns `aux`.
        q, aux = self.forward(params, state, w.obs, key=keys[0], training=True)
        q = pick(q, state.spec.discrete().to_index(w.action))
        q_next = chooser = self.forward(target_params, state, w.next_obs, key=keys[1])
        if self.double_q:
            chooser = self.forward(stop_gradient(params), state, w.next_obs, key=keys[2])
        best = of_legal(state, chooser, w.next_action_mask).argmax(-1)
        target = w.reward + w.discount * pick(q_next, best)
        if self.target_fn is not None:
            target = stop_gradient(self.target_fn(self.transition(params, state, w, key)))

        errors = losses.td_loss(q, target, self.huber_delta)  # squared, unless that is set
        loss = masked.mean(batch.weight * errors, w.valid, axis_name)
        td_error, metrics = (target - q) * w.valid, {"q": masked.mean(q, w.valid, axis_name)}
        return loss, Info(metrics, td_error, priorities=jnp.abs(td_error), aux=aux)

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
