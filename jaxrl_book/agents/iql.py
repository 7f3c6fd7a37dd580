"""IQL: learn the value of the better logged actions, and imitate those, never asking about others.

    u      = min_i Q_target_i(s, a) - V(s)               the logged action's advantage
    value  = |expectile - 1(u < 0)| u^2                  so V is above the average of Q
    critic = sum_i (r + gamma V(s') - Q_i(s, a))^2
    actor  = -min(exp(beta u), max_weight) log pi(a | s)

An expectile of 0.5 gives the value of whoever made the data, and one near 1 that of the best action
that the data supports. Beta multiplies a value, so it depends on the rewards' units, unless
`normalize_rewards` takes those from the data. Each term moves only its own parameters.
Kostrikov, Nair and Levine (2022).

One iteration, as a runner drives it:
1. Before the first, `observe` the whole data set, for the normalisers.
2. Each update gets `batch_size` windows of `n_step` steps, sampled uniformly from the data.
3. It takes one optimiser step on their `loss`, and blends the critics into their targets.

parts/critics.py has the critics, and parts/offline.py the option `online`.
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
    Experience,
    Info,
    Policy,
    Spec,
    TimeStep,
    TrainState,
    masked,
    networks,
    setting,
)
from jaxrl_book.agents import MAIN, Acted, Carry
from jaxrl_book.agents.parts import offline, persistence, replay, target_network
from jaxrl_book.agents.parts.critics import CriticAgent
from jaxrl_book.distributions import Gaussian

_LOG_STD_RANGE = (-5.0, 2.0)


class IQL(offline.Fields, CriticAgent):
    """Implicit Q-learning, from logged continuous actions."""

    expectile: float = setting(
        0.7, "How far V leans to the better actions.", group=MAIN, at_least=0.5, at_most=0.999
    )
    inverse_temperature: float = setting(
        3.0, "Beta: how much more a better action is imitated. 0 clones.", group=MAIN, at_least=0
    )
    max_weight: float = setting(100.0, "The most that one sample counts for the actor.", above=0)

    @property
    def experience(self) -> Experience:
        """For each update, `batch_size` windows of `n_step` steps of the data."""
        return offline.experience(self, self.n_step)

    def check(self, spec: Spec) -> None:
        offline.require_continuous(self, spec)
        super().check(spec)

    def model(self, spec: Spec) -> nn.Module:
        """The actor's mean, which `forward` runs. `values` runs the critics."""
        size = spec.bounded().shape[0]
        return networks.SquashedActor(self.torso(spec), size, self.style, deterministic=True)

    def value_model(self, spec: Spec) -> nn.Module:
        """V, as [..., 1]."""
        return networks.QNetwork(self.torso(spec), networks.QHead(1, self.style))

    def init_params(self, key: Array, spec: Spec) -> Any:
        key, value_key = jax.random.split(key)
        value = self.value_model(spec).init(value_key, spec.zero_obs(1))["params"]
        log_std = jnp.zeros(spec.bounded().shape, jnp.float32)
        return super().init_params(key, spec) | {"value": value, "log_std": log_std}

    def init(self, key: Array, spec: Spec) -> TrainState:
        """The actor, its deviation, the critics and V. Only the critics have a target network."""
        return target_network.start(self, super().init(key, spec), only=("critics",))

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: Array, greedy: bool = False
    ) -> Acted:
        """The actor's mean, or a sample within the bounds."""
        unit = self.forward(policy.params["actor"], policy, timestep.obs).mode()
        carry = self.follow_return(policy, carry, timestep)

        def sample(key: Array, mean: Array) -> Array:
            return _around(mean, policy.params).sample(key).clip(-1, 1)

        if not greedy:
            unit, carry = persistence.draw(self, policy, carry, sample, key, unit)
        return policy.spec.bounded().from_unit(unit), carry, {}

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        w = replay.window(self, batch.trajectory, self.n_step)
        logged = state.spec.bounded().to_unit(w.action)  # the networks see it from -1 to 1
        value_model, aux = self.value_model(state.spec), {}

        def mean(x: Array) -> Array:
            return masked.mean(batch.weight * x, w.valid, axis_name)

        v, aux["value"] = self.apply_model(
            value_model, params["value"], self.inputs(state, w.obs), key=key, training=True
        )
        q_target = self.values(target_network.params(self, params, state), state, w.obs, logged)
        advantage = q_target.min(-1) - v[:, 0]
        lean = jnp.where(advantage < 0, 1 - self.expectile, self.expectile)
        value_loss = mean(lean * advantage**2)

        v_next = self.apply_model(value_model, params["value"], self.inputs(state, w.next_obs))
        target = w.reward + w.discount * v_next[:, 0]
        if self.target_fn is not None:
            next_action = self.forward(params["actor"], state, w.next_obs).mode()
            target = self.target_fn(self.transition(params, state, w, next_action))
        q, aux["critics"] = self.values(params, state, w.obs, logged, key=key, training=True)
        error = stop_gradient(target)[:, None] - q
        critic_loss = mean((error**2).sum(-1))

        actor, aux["actor"] = self.forward(params["actor"], state, w.obs, key=key, training=True)
        preference = jnp.exp(stop_gradient(self.inverse_temperature * advantage))
        weight = jnp.minimum(preference, self.max_weight)
        actor_loss = -mean(weight * _around(actor.mode(), params).log_prob(logged))

        seen = {"q": q.mean(-1), "actor_weight": weight}
        metrics = {name: masked.mean(x, w.valid, axis_name) for name, x in seen.items()}
        metrics |= {"critic_loss": critic_loss, "value_loss": value_loss}
        td_error, priorities = error.mean(-1) * w.valid, abs(error).mean(-1) * w.valid
        return value_loss + critic_loss + actor_loss, Info(metrics, td_error, priorities, aux)

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """One gradient step on one batch from the data."""
        state = self.begin_update(state, batch, key, axis_name)  # checks the arguments
        loss = self.objective(state, batch, key, axis_name)  # `loss`, of the parameters alone
        return self.descend(state, loss, axis_name)  # takes its gradient, and calls `apply`

    def apply(self, state: TrainState, grads: Any) -> TrainState:
        state = self.optimizer_step(state, grads)  # by default Adam: actor, critics and V
        return self.sync_target(state)  # by default target += polyak * (critics - target)


def _around(mean: Array, params: Any) -> Gaussian:
    """It is not squashed, which would make a logged action at its bound infinitely unlikely."""
    return Gaussian(mean, jnp.exp(params["log_std"].clip(*_LOG_STD_RANGE)))
