"""TD3: a deterministic actor climbs a critic, with three guards against that critic's errors.

    a'     = clip(actor_target(s') + clip(noise, -c, c))     smooth over nearby actions
    target = r + gamma min_i Q_target_i(s', a')              trust the lower of two critics
    critic = sum_i (target - Q_i(s, a))^2
    actor  = -Q_1(s, actor(s))                               on every second update

With one critic, no target noise and no delay, it is DDPG. Fujimoto et al. (2018).
"""

from typing import Any

import flax.linen as nn
import jax
import optax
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
    masked,
    networks,
    setting,
)
from jaxrl_book.agents import Acted, Carry
from jaxrl_book.agents.parts import exploration, persistence, replay, target_network
from jaxrl_book.agents.parts.critics import CriticAgent, only_if
from jaxrl_book.exploration import gaussian


class TD3(exploration.NoiseFields, CriticAgent):
    """Twin delayed deterministic policy gradient, for bounded continuous actions."""

    target_noise: float = setting(
        0.2, "Deviation of the noise on next actions, as a share of half their range.", at_least=0
    )
    target_noise_clip: float = setting(0.5, "The most of that noise, either way.", at_least=0)
    actor_period: int = setting(2, "Updates of the critics for each of the actor.", at_least=1)

    @property
    def experience(self) -> Replayed:
        """Every `train_every` steps, `batch_size` windows of `n_step` steps from replay."""
        return replay.experience(self, self.n_step)

    def model(self, spec: Spec) -> nn.Module:
        """The actor, which `forward` runs. `values` runs the critics, and gives [B, critics]."""
        size = spec.bounded().shape[0]
        return networks.SquashedActor(self.torso(spec), size, self.style, deterministic=True)

    def init(self, key: Array, spec: Spec) -> TrainState:
        """The actor and the critics, each with a target network and an optimiser of its own."""
        state = target_network.start(self, super().init(key, spec))
        optimizers = {name: self.init_optimizer(part) for name, part in state.params.items()}
        return state.replace(opt_state=optimizers)

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: Array, greedy: bool = False
    ) -> Acted:
        """The actor's choice with noise, or a uniform one until `warmup_steps`."""
        unit = self.forward(policy.params["actor"], policy, timestep.obs).mode()
        action = policy.spec.bounded().from_unit(unit)
        carry = self.follow_return(policy, carry, timestep)
        if greedy:
            return action, carry, {}

        def explore(key: Array, action: Array) -> Array:
            action = exploration.perturb(self, policy.spec, action, key)
            return exploration.random_at_first(self, policy, action, key)

        return *persistence.draw(self, policy, carry, explore, key, action), {}

    def is_actors_turn(self, state: TrainState) -> Array:
        return (state.updates + 1) % self.actor_period == 0

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        w = replay.window(self, batch.trajectory, self.n_step)
        target_params = target_network.params(self, params, state)

        def smooth(key: Array, action: Array) -> Array:
            return gaussian(key, action, self.target_noise, self.target_noise_clip).clip(-1, 1)

        def mean(x: Array) -> Array:
            return masked.mean(batch.weight * x, w.valid, axis_name)

        best = self.forward(target_params["actor"], state, w.next_obs).mode()
        next_action = jax.vmap(smooth)(masked.row_keys(key, len(best), axis_name), best)
        q_next = self.values(target_params, state, w.next_obs, next_action)
        target = w.reward + w.discount * q_next.min(-1)
        if self.target_fn is not None:
            target = self.target_fn(self.transition(params, state, w, next_action))
        taken = state.spec.bounded().to_unit(w.action)
        q, aux = self.values(params, state, w.obs, taken, key=key, training=True)
        error = stop_gradient(target)[:, None] - q
        critic_loss = mean((error**2).sum(-1))

        def value_of_the_actors_choice() -> Array:
            pi, _ = self.forward(params["actor"], state, w.obs, key=key, training=True)
            return self.first_value(stop_gradient(params), state, w.obs, pi.mode())

        # No aux leaves a branch, so `objective` measures any running statistics of the actor.
        gain = only_if(self.is_actors_turn(state), value_of_the_actors_choice, 0 * w.reward)
        metrics = {"critic_loss": critic_loss, "q": masked.mean(q.mean(-1), w.valid, axis_name)}
        td_error, priorities = error.mean(-1) * w.valid, abs(error).mean(-1) * w.valid
        return critic_loss - mean(gain), Info(metrics, td_error, priorities, {"critics": aux})

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """One gradient step on one batch from replay."""
        state = self.begin_update(state, batch, key, axis_name)  # checks the arguments
        loss = self.objective(state, batch, key, axis_name)  # `loss`, of the parameters alone
        return self.descend(state, loss, axis_name)  # takes its gradient, and calls `apply`

    def apply(self, state: TrainState, grads: Any) -> TrainState:
        """Step the critics. On the actor's turn, step it too, and blend both into their targets."""
        critics = self.optimizer_step(state, grads, only=tuple(sorted(grads.keys() - {"actor"})))
        both = self.optimizer_step(critics.replace(updates=state.updates), grads, only=("actor",))
        return optax.tree.where(self.is_actors_turn(state), self.sync_target(both), critics)
