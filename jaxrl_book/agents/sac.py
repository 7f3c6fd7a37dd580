"""SAC: learn from replay to earn reward while acting as randomly as the task allows.

    target = r + gamma (min_i Q_target_i(s', a') - alpha log pi(a' | s')),   a' ~ pi(s')
    critic = sum_i (target - Q_i(s, a))^2 / 2
    actor  = alpha log pi(a~ | s) - min_i Q_i(s, a~),                        a~ ~ pi(s)
    temperature = log alpha (entropy - target entropy)

Each term moves only its own parameters, so one optimiser step on their sum moves all three.
The authors' last term has alpha where ours has log alpha, whose gradient does not fade with it.
Haarnoja et al. (2018).

One iteration, as a runner drives it:
1. `act` in every environment, and store the steps in replay.
2. After `warmup_steps`, every `train_every` steps earn `train_batches` updates, by default one.
   All environments count, so with 8 of them and a `train_every` of 1, an `act` earns about 8.
3. Each update gets `batch_size` windows of `n_step` steps, sampled uniformly unless `prioritized`.
4. It takes one optimiser step on their `loss`, and blends the critics into their targets.

parts/critics.py has the critics and parts/target_network.py the sync.
base.py has the gradient step, and explains `valid`, `weight`, `aux` and `axis_name`.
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
from jaxrl_book.agents.parts import exploration, persistence, replay, target_network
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
        space, carry = policy.spec.bounded(), self.follow_return(policy, carry, timestep)
        if greedy:
            return space.from_unit(pi.mode()), carry, {}

        def explore(key: Array, pi: SquashedGaussian) -> Array:
            return exploration.random_at_first(self, policy, space.from_unit(pi.sample(key)), key)

        return *persistence.draw(self, policy, carry, explore, key, pi), {}

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        w, keys = replay.window(self, batch.trajectory, self.n_step), jax.random.split(key)
        target_params = target_network.params(self, params, state)
        frozen = stop_gradient(params)  # the online weights, for passes that must not move them
        alpha = jnp.exp(frozen["log_alpha"])

        def sample(pi: SquashedGaussian, key: Array) -> tuple[Array, Array]:
            """Reparameterised, so the gradient flows through the action. A key for each row."""
            keys = masked.row_keys(key, len(w.valid), axis_name)
            return jax.vmap(SquashedGaussian.sample_and_log_prob)(pi, keys)

        def mean(x: Array) -> Array:
            return masked.mean(batch.weight * x, w.valid, axis_name)

        next_pi = self.forward(frozen["actor"], state, w.next_obs)
        next_action, next_log_prob = sample(next_pi, keys[0])
        bonus = -alpha * next_log_prob[:, None]
        q_next = self.values(target_params, state, w.next_obs, next_action) + bonus
        target = w.reward + w.discount * q_next.min(-1)
        if self.target_fn is not None:
            target = self.target_fn(self.transition(params, state, w, next_action, bonus))
        taken = state.spec.bounded().to_unit(w.action)  # the networks see it from -1 to 1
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
        td_error, priority = error.mean(-1) * w.valid, abs(error).mean(-1) * w.valid
        return loss, Info(metrics, td_error, priorities=priority, aux=aux)

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """One gradient step on one batch from replay."""
        state = self.begin_update(state, batch, key, axis_name)  # checks the arguments
        loss = self.objective(state, batch, key, axis_name)  # `loss`, of the parameters alone
        return self.descend(state, loss, axis_name)  # takes its gradient, and calls `apply`

    def apply(self, state: TrainState, grads: Any) -> TrainState:
        state = self.optimizer_step(state, grads)  # by default Adam: actor, critics and log alpha
        return self.sync_target(state)  # by default target += polyak * (critics - target)
