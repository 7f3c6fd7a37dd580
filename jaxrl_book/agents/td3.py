"""TD3: a deterministic actor climbs a critic, with three guards against that critic's errors.

    a'     = clip(actor_target(s') + clip(noise, -c, c))     smooth over nearby actions
    target = r + gamma min_i Q_target_i(s', a')              trust the lower of two critics
    critic = sum_i (target - Q_i(s, a))^2
    actor  = -Q_1(s, actor(s))                               on every second update

With one critic, no target noise and no delay, it is DDPG. Fujimoto et al. (2018).
"""

from typing import Any, Literal

import flax.linen as nn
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
    networks,
    setting,
)
from jaxrl_book.agents import Acted, Agent, Carry
from jaxrl_book.agents.parts import (
    critics,
    delayed_actor,
    exploration,
    replay,
    target_network,
)
from jaxrl_book.exploration import gaussian


def clipped_double_q_target(t: Transition) -> jax.Array:
    return losses.td_target(t.reward, t.discount, t.q_target_next.min(-1))


class TD3(
    replay.Fields,
    critics.Fields,
    target_network.Fields,
    delayed_actor.Fields,
    exploration.NoiseFields,
    Agent,
):
    """Twin delayed deterministic policy gradient, for bounded continuous actions."""

    hidden_sizes: tuple[int, ...] | None = (256, 256)
    learning_rate: float = 3e-4
    replay_capacity: int = 1_000_000
    batch_size: int = 256
    train_every: int = 1
    target_update: Literal["hard", "polyak", "online"] = "polyak"
    polyak: float = 0.005
    target_noise: float = setting(
        0.2, "Deviation of the noise on next actions, as a share of half their range.", at_least=0
    )
    target_noise_clip: float = setting(0.5, "The most of that noise, either way.", at_least=0)

    check = critics.check
    init_params = critics.init_params
    values = critics.values
    beliefs = critics.beliefs
    apply = delayed_actor.apply

    @property
    def experience(self) -> Replayed:
        return replay.experience(self, self.n_step)

    def model(self, spec: Spec) -> nn.Module:
        size = spec.bounded().shape[0]
        return networks.SquashedActor(self.torso(spec), size, self.style, deterministic=True)

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        return delayed_actor.start(self, target_network.start(self, super().init(key, spec)))

    def unit_action(self, params: Any, policy: Policy | TrainState, obs: Any) -> jax.Array:
        return self.forward(params["actor"], policy, obs).mode()

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: jax.Array, greedy: bool = False
    ) -> Acted:
        action = policy.spec.bounded().from_unit(
            self.unit_action(policy.params, policy, timestep.obs)
        )
        if greedy:
            return action, carry, {}
        keys = jax.random.split(key)
        action = exploration.perturb(self, policy.spec, action, keys[0])
        return exploration.random_at_first(self, policy, action, keys[1]), carry, {}

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        w = replay.window(self, batch.trajectory, self.n_step)

        def smooth(key: jax.Array, action: jax.Array) -> jax.Array:
            return gaussian(key, action, self.target_noise, self.target_noise_clip).clip(-1, 1)

        best = self.unit_action(target_network.params(self, params, state), state, w.next_obs)
        next_action = jax.vmap(smooth)(masked.row_keys(key, len(best), axis_name), best)
        q, t = critics.transition(self, params, state, w, next_action)
        error = stop_gradient((self.target_fn or clipped_double_q_target)(t))[:, None] - q

        def value_of_the_actors_choice() -> jax.Array:
            action = self.unit_action(params, state, w.obs)
            return self.values(stop_gradient(params), state, w.obs, action)[:, 0]

        def mean(x: jax.Array) -> jax.Array:
            return masked.mean(batch.weight * x, w.valid, axis_name)

        gain = delayed_actor.when_due(self, state, value_of_the_actors_choice, 0 * w.reward)
        critic_loss = mean((error**2).sum(-1))
        metrics = {"critic_loss": critic_loss, "q": masked.mean(q.mean(-1), w.valid, axis_name)}
        info = Info(metrics, error.mean(-1) * w.valid, jnp.abs(error).mean(-1) * w.valid)
        return critic_loss - mean(gain), info
