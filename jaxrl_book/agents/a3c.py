"""A3C: actor-critic workers that each follow the gradient of their own, slightly old, parameters.

    A_t  = n-step return - V(s_t)
    loss = sum_t [ 0.5 A_t^2 - log pi(a_t | s_t) stop_gradient(A_t) - c_e entropy ]

Gradients are applied one at a time as they arrive. Averaging them would be A2C.
Mnih et al. (2016).
"""

from typing import Any

from jax import Array
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Info,
    Policy,
    Spec,
    StaleRollouts,
    TimeStep,
    TrainState,
    losses,
    masked,
    returns,
    setting,
)
from jaxrl_book.agents import Acted, Carry
from jaxrl_book.agents.parts.actor_critic import ActorCriticAgent, without_last


class A3C(ActorCriticAgent):
    """Asynchronous advantage actor-critic, feed-forward or with an LSTM."""

    max_grad_norm: float | None = 40.0
    rollout_length: int = 16
    normalize_rewards: bool = True
    lstm_size: int | None = setting(None, "Put an LSTM after each torso.", at_least=1)
    shared_optimizer: bool = setting(True, "Workers share the optimiser's statistics.")

    @property
    def experience(self) -> StaleRollouts:
        return StaleRollouts(self.rollout_length, shared_optimizer=self.shared_optimizer)

    @property
    def memory_size(self) -> int | None:
        return self.lstm_size

    def init(self, key: Array, spec: Spec) -> TrainState:
        """The actor, the critic, and one optimiser for all the weights."""
        return super().init(key, spec)

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: Array, greedy: bool = False
    ) -> Acted:
        """Sample from the policy, and keep the sample's log-probability."""
        pi, carry = self.distribution(policy, carry, timestep)
        action, carry = (pi.mode(), carry) if greedy else self.sample(policy, carry, pi, key)
        return action, carry, {"log_prob": pi.log_prob(action)}

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        t, valid = batch.trajectory, batch.trajectory.valid
        (pi, v, _), aux = self.forward(params, state, t.carry, t.timestep, key=key, training=True)
        pi, segment = without_last(pi), self.segment(state, t, v)
        # All the rewards up to the end of the rollout, then the value there.
        g = self.target_fn(segment) if self.target_fn else returns.lambda_returns(segment, 1.0)
        advantage = stop_gradient(g - v[:-1])
        if self.normalize_advantages:
            advantage = masked.standardize(advantage, valid, axis_name)

        squared_error = losses.td_loss(v[:-1], g)
        steps = self.value_weight * squared_error - pi.log_prob(t.action) * advantage
        steps -= self.entropy_weight_at(state) * pi.entropy()
        seen = {"value_loss": squared_error, "entropy": pi.entropy()}
        metrics = {name: masked.mean(x, valid, axis_name) for name, x in seen.items()}
        return masked.segment_sum(batch.weight * steps, valid), Info(metrics, aux=aux)

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """One step on `loss`. A run splits it: a worker takes the gradient, and `apply` follows."""
        state = self.begin_update(state, batch, key, axis_name)
        return self.descend(state, self.objective(state, batch, key, axis_name), axis_name)
