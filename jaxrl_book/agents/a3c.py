"""A3C: actor-critic workers that each follow the gradient of their own, slightly old, parameters.

    A_t  = n-step return - V(s_t)
    loss = sum_t [ 0.5 A_t^2 - log pi(a_t | s_t) stop_gradient(A_t) - c_e entropy ]

Gradients are applied one at a time as they arrive. Averaging them would be A2C.
Mnih et al. (2016).
"""

from typing import Any

import jax
from jax.lax import stop_gradient

from jaxrl_book.agents.base import Carry
from jaxrl_book.agents.policy_based import ActorCriticAgent
from jaxrl_book.core import masked, returns
from jaxrl_book.core.experience import StaleRollouts
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import Info, TrainState
from jaxrl_book.core.stream import Batch
from jaxrl_book.networks.actor_critic import ActorCritic
from jaxrl_book.networks.recurrent import empty_memory
from jaxrl_book.settings import setting


def n_step_return(segment: returns.Segment) -> jax.Array:
    """All the rewards up to the end of the segment, then the value there."""
    return returns.lambda_returns(segment, 1.0)


class A3C(ActorCriticAgent):
    """Asynchronous advantage actor-critic, feed-forward or with an LSTM."""

    final_rate_fraction: float = 0.05
    max_grad_norm: float | None = 40.0
    rollout_length: int = 16
    normalize_rewards: bool = True
    lstm_size: int | None = setting(None, "Put an LSTM after each torso.", at_least=1)
    shared_optimizer: bool = setting(True, "Workers share the optimiser's statistics.")

    @property
    def experience(self) -> StaleRollouts:
        return StaleRollouts(self.rollout_length, shared_optimizer=self.shared_optimizer)

    def model(self, spec: Spec) -> ActorCritic:
        model = super().model(spec)
        return model.clone(lstm_size=self.lstm_size)

    def initial_carry(self, spec: Spec, streams: int) -> Carry:
        carry = super().initial_carry(spec, streams)
        if self.lstm_size is None:
            return carry
        torsos = range(1 if self.shared_torso else 2)
        return carry | {"memory": tuple(empty_memory(streams, self.lstm_size) for _ in torsos)}

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        trajectory, valid = batch.trajectory, batch.trajectory.valid
        pi, segment = self.read(params, state, trajectory)
        g = stop_gradient((self.target_fn or n_step_return)(segment))
        squared_error = (g - segment.value[:-1]) ** 2
        gain = pi.log_prob(trajectory.action) * self.advantages(g, segment, valid, axis_name)

        steps = self.value_weight * squared_error - gain - self.entropy_bonus(state) * pi.entropy()
        metrics = {
            "value_loss": masked.mean(squared_error, valid, axis_name),
            "entropy": masked.mean(pi.entropy(), valid, axis_name),
        }
        return masked.segment_sum(batch.weight * steps, valid), Info(metrics)
