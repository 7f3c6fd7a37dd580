"""DQN: move Q(s, a) towards the reward plus the value of the *best* next action.

    target = r + gamma max_a' Q_target(s', a')
    loss   = mean (target - Q(s, a))^2

The target does not depend on who acted, so old experience can be replayed.
Mnih et al. (2015); Graesser and Keng, chapter 4.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient

from jaxrl_book.agents.value_based import ReplayAgent
from jaxrl_book.core import masked
from jaxrl_book.core.state import Info, TrainState
from jaxrl_book.core.stream import Batch
from jaxrl_book.core.values import Transition, pick
from jaxrl_book.settings import setting


def q_learning_target(t: Transition) -> jax.Array:
    return t.reward + t.discount * t.q_target_next.max(-1)


def double_q_target(t: Transition) -> jax.Array:
    return t.reward + t.discount * pick(t.q_target_next, t.q_online_next.argmax(-1))


class DQN(ReplayAgent):
    """Q-learning from replayed experience."""

    final_rate_fraction: float = 0.05
    n_step: int = 3
    huber_delta: float | None = setting(
        None, "Use the Huber loss, which is linear beyond this error.", above=0
    )

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        valid = batch.trajectory.valid[0]
        q, t = self.n_step_transition(params, state, batch.trajectory)
        target_fn = self.target_fn or (double_q_target if self.double_q else q_learning_target)
        q_taken = pick(q, t.action)
        td_error = stop_gradient(target_fn(t)) - q_taken

        if self.huber_delta is None:
            errors = td_error**2
        else:
            errors = optax.huber_loss(td_error, delta=self.huber_delta)
        loss = masked.mean(batch.weight * errors, valid, axis_name)
        metrics = {"q": masked.mean(q_taken, valid, axis_name)}
        return loss, Info(metrics, td_error * valid, priorities=jnp.abs(td_error) * valid)
