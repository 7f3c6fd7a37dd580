"""SARSA: move Q(s, a) towards the reward plus the value of the action that was taken next.

    target = r + gamma Q(s', a')
    loss   = mean (target - Q(s, a))^2

It is on-policy: each batch is used once, by the policy that collected it.
Rummery and Niranjan (1994); Graesser and Keng, chapter 3.
"""

from typing import Any

import jax
from jax.lax import stop_gradient

from jaxrl_book.agents.value_based import ValueAgent
from jaxrl_book.core import masked
from jaxrl_book.core.experience import Rollouts
from jaxrl_book.core.state import Info, TrainState
from jaxrl_book.core.stream import Batch
from jaxrl_book.core.values import Transition, pick
from jaxrl_book.settings import setting


def sarsa_target(t: Transition) -> jax.Array:
    assert t.next_action is not None
    return t.reward + t.discount * pick(t.q_target_next, t.next_action)


class SARSA(ValueAgent):
    """On-policy temporal-difference learning."""

    final_rate_fraction: float = 0.05
    layer_norm: bool = True
    rollout_length: int = setting(2, "Steps per environment in each update.", at_least=1)

    @property
    def experience(self) -> Rollouts:
        # A rollout's last step waits for the next rollout, where its a' is.
        return Rollouts(self.rollout_length, overlap=True)

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        trajectory, valid = batch.trajectory, batch.trajectory.valid[:-1]
        q = self.forward(params, state, trajectory.timestep.obs)
        t = self.sarsa_transitions(state, trajectory, q, q)
        q_taken = pick(q[:-2], t.action)
        td_error = stop_gradient((self.target_fn or sarsa_target)(t)) - q_taken

        loss = masked.mean(batch.weight * td_error**2, valid, axis_name)
        return loss, Info({"q": masked.mean(q_taken, valid, axis_name)}, td_error * valid)
