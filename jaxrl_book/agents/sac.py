"""SAC: learn from replay to earn reward while acting as randomly as the task allows.

    target = r + gamma (min_i Q_target_i(s', a') - alpha log pi(a' | s')),   a' ~ pi(s')
    critic = sum_i (target - Q_i(s, a))^2 / 2
    actor  = alpha log pi(a~ | s) - min_i Q_i(s, a~),                        a~ ~ pi(s)
    temperature = log alpha (entropy - target entropy)

Each term moves only its own parameters, so one optimiser step on their sum moves all three.
The authors' last term has alpha where ours has log alpha, whose gradient does not fade with it.
Haarnoja et al. (2018).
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
    exploration,
    replay,
    target_network,
)
from jaxrl_book.distributions import SquashedGaussian


def soft_target(t: Transition) -> jax.Array:
    """The next values are each critic's, and already hold the entropy bonus."""
    return losses.td_target(t.reward, t.discount, t.q_target_next.min(-1))


class SAC(replay.Fields, critics.Fields, target_network.Fields, Agent):
    """Soft actor-critic, for bounded continuous actions."""

    hidden_sizes: tuple[int, ...] | None = (256, 256)
    learning_rate: float = 3e-4
    replay_capacity: int = 1_000_000
    batch_size: int = 256
    train_every: int = 1
    target_update: Literal["hard", "polyak", "online"] = "polyak"
    polyak: float = 0.005
    temperature: float = setting(1.0, "Alpha, the weight of entropy, at step 0.", above=0)
    learn_temperature: bool = setting(True, "Steer alpha to reach target_entropy.")
    target_entropy: float = setting(
        -1.0,
        "For each dimension of the action, taken to lie between -1 and 1.",
        at_most=0.69,  # a uniform policy's
        needs={"learn_temperature": (True,)},
    )

    check = critics.check
    values = critics.values
    beliefs = critics.beliefs

    @property
    def experience(self) -> Replayed:
        return replay.experience(self, self.n_step)

    def model(self, spec: Spec) -> nn.Module:
        return networks.SquashedActor(self.torso(spec), spec.bounded().shape[0], self.style)

    def init_params(self, key: jax.Array, spec: Spec) -> Any:
        log_alpha = jnp.log(jnp.asarray(self.temperature, jnp.float32))
        return critics.init_params(self, key, spec) | {"log_alpha": log_alpha}

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        return target_network.start(self, super().init(key, spec), only=("critics",))

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: jax.Array, greedy: bool = False
    ) -> Acted:
        pi = self.forward(policy.params["actor"], policy, timestep.obs)
        space = policy.spec.bounded()
        if greedy:
            return space.from_unit(pi.mode()), carry, {}
        keys = jax.random.split(key)
        action = space.from_unit(pi.sample(keys[0]))
        return exploration.random_at_first(self, policy, action, keys[1]), carry, {}

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        w, frozen = replay.window(self, batch.trajectory, self.n_step), stop_gradient(params)
        alpha, keys = jnp.exp(frozen["log_alpha"]), jax.random.split(key)

        def sample(params: Any, obs: Any, key: jax.Array) -> tuple[jax.Array, jax.Array]:
            pi = self.forward(params["actor"], state, obs)
            keys = masked.row_keys(key, len(w.valid), axis_name)
            return jax.vmap(SquashedGaussian.sample_and_log_prob)(pi, keys)

        def mean(x: jax.Array) -> jax.Array:
            return masked.mean(batch.weight * x, w.valid, axis_name)

        next_action, next_log_prob = sample(frozen, w.next_obs, keys[0])
        q, t = critics.transition(self, params, state, w, next_action)
        bonus = -alpha * next_log_prob[:, None]
        t = t._replace(q_target_next=t.q_target_next + bonus, q_online_next=t.q_online_next + bonus)
        error = stop_gradient((self.target_fn or soft_target)(t))[:, None] - q
        critic_loss = mean(0.5 * (error**2).sum(-1))

        action, log_prob = sample(params, w.obs, keys[1])
        actor_loss = mean(alpha * log_prob - self.values(frozen, state, w.obs, action).min(-1))

        loss = critic_loss + actor_loss
        if self.learn_temperature:
            excess = stop_gradient(-log_prob) - self.target_entropy * action.shape[-1]
            loss += params["log_alpha"] * mean(excess)
        seen = {"q": q.mean(-1), "entropy": -log_prob}
        metrics = {name: masked.mean(x, w.valid, axis_name) for name, x in seen.items()}
        metrics |= {"critic_loss": critic_loss, "temperature": alpha}
        return loss, Info(metrics, error.mean(-1) * w.valid, jnp.abs(error).mean(-1) * w.valid)
