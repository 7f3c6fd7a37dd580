"""SAC: learn from replay to earn reward while acting as randomly as the task allows.

    target = r + gamma (min_i Q_target_i(s', a') - alpha log pi(a' | s')),   a' ~ pi(s')
    critic = sum_i (target - Q_i(s, a))^2 / 2
    actor  = alpha log pi(a~ | s) - min_i Q_i(s, a~),                        a~ ~ pi(s)
    temperature = log alpha (entropy - target entropy)

Each term moves only its own parameters, so one optimiser step on their sum moves all three.
The authors' last term has alpha where ours has log alpha, whose gradient does not fade with it.
Haarnoja et al. (2018).

One iteration: act for `train_every` steps, and store them in replay. After `warmup_steps`, also
sample a batch, take one optimiser step on its loss, and blend the critics into their targets.
"""

from typing import Any

import flax.linen as nn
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
    masked,
    networks,
    setting,
)
from jaxrl_book.agents import Acted, Carry
from jaxrl_book.agents.parts import exploration, replay, target_network
from jaxrl_book.agents.parts.critics import CriticAgent
from jaxrl_book.distributions import SquashedGaussian


class SAC(CriticAgent):
    """Soft actor-critic, for bounded continuous actions."""

    temperature: float = setting(1.0, "Alpha, the weight of entropy, at step 0.", above=0)
    learn_temperature: bool = setting(True, "Steer alpha to reach target_entropy.")
    target_entropy: float = setting(
        -1.0,
        "For each dimension of the action, taken to lie between -1 and 1.",
        at_most=0.69,  # a uniform policy's
        needs={"learn_temperature": (True,)},
    )

    @property
    def experience(self) -> Replayed:
        """Every `train_every` steps, `batch_size` windows of `n_step` steps from replay."""
        return replay.experience(self, self.n_step)

    def model(self, spec: Spec) -> nn.Module:
        """The actor, which `forward` runs. `values` runs the critics, and gives [B, critics]."""
        return networks.SquashedActor(self.torso(spec), spec.bounded().shape[0], self.style)

    def init_params(self, key: Array, spec: Spec) -> Any:
        log_alpha = jnp.log(jnp.asarray(self.temperature, jnp.float32))
        return super().init_params(key, spec) | {"log_alpha": log_alpha}

    def init(self, key: Array, spec: Spec) -> TrainState:
        """The actor, the critics and log alpha. Only the critics have a target network."""
        return target_network.start(self, super().init(key, spec), only=("critics",))

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: Array, greedy: bool = False
    ) -> Acted:
        """Sample from the policy, or uniformly until `warmup_steps`."""
        pi = self.forward(policy.params["actor"], policy, timestep.obs)
        space = policy.spec.bounded()
        if greedy:
            return space.from_unit(pi.mode()), carry, {}
        keys = jax.random.split(key)
        action = space.from_unit(pi.sample(keys[0]))
        return exploration.random_at_first(self, policy, action, keys[1]), carry, {}

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        w, keys = replay.window(self, batch.trajectory, self.n_step), jax.random.split(key)
        slow, frozen = target_network.params(self, params, state), stop_gradient(params)
        alpha = jnp.exp(frozen["log_alpha"])

        def sample(pi: SquashedGaussian, key: Array) -> tuple[Array, Array]:
            keys = masked.row_keys(key, len(w.valid), axis_name)
            return jax.vmap(SquashedGaussian.sample_and_log_prob)(pi, keys)

        def mean(x: Array) -> Array:
            return masked.mean(batch.weight * x, w.valid, axis_name)

        next_action, log_prob = sample(self.forward(frozen["actor"], state, w.next_obs), keys[0])
        bonus = -alpha * log_prob[:, None]
        q_next = self.values(slow, state, w.next_obs, next_action) + bonus
        target = w.reward + w.discount * q_next.min(-1)
        if self.target_fn is not None:
            target = self.target_fn(self.transition(params, state, w, next_action, bonus))
        taken = state.spec.bounded().to_unit(w.action)
        q, critics_aux = self.values(params, state, w.obs, taken, key=key, training=True)
        error = stop_gradient(target)[:, None] - q
        critic_loss = mean(0.5 * (error**2).sum(-1))

        pi, actor_aux = self.forward(params["actor"], state, w.obs, key=key, training=True)
        action, log_prob = sample(pi, keys[1])
        actor_loss = mean(alpha * log_prob - self.values(frozen, state, w.obs, action).min(-1))

        loss = critic_loss + actor_loss
        if self.learn_temperature:
            excess = stop_gradient(-log_prob) - self.target_entropy * action.shape[-1]
            loss += params["log_alpha"] * mean(excess)
        seen = {"q": q.mean(-1), "entropy": -log_prob}
        metrics = {name: masked.mean(x, w.valid, axis_name) for name, x in seen.items()}
        metrics |= {"critic_loss": critic_loss, "temperature": alpha}
        aux = {"actor": actor_aux, "critics": critics_aux}
        return loss, Info(metrics, error.mean(-1) * w.valid, abs(error).mean(-1) * w.valid, aux)

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """Descend `loss` on one sampled batch. That ends in `apply`, which syncs the target."""
        state = self.begin_update(state, batch, key, axis_name)
        return self.descend(state, self.objective(state, batch, key, axis_name), axis_name)

    def apply(self, state: TrainState, grads: Any) -> TrainState:
        """Step all three, then move the target critics `polyak` of the way to the critics."""
        return self.sync_target(self.optimizer_step(state, grads))
