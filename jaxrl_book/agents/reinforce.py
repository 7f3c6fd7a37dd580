"""REINFORCE: play whole episodes, then make each action likelier in proportion to what followed.

    G_t  = r_t + gamma r_{t+1} + gamma^2 r_{t+2} + ...
    loss = -sum_t log pi(a_t | s_t) (G_t - baseline)

Williams (1992); Graesser and Keng, chapter 2.
"""

from typing import Any

import jax
from jax.lax import stop_gradient

from jaxrl_book.agents.policy_based import PolicyAgent
from jaxrl_book.core import masked, returns
from jaxrl_book.core.experience import Episodes
from jaxrl_book.core.state import Info, TrainState
from jaxrl_book.core.stream import Batch
from jaxrl_book.settings import setting


def returns_to_go(segment: returns.Segment) -> jax.Array:
    """There is no critic, so `segment.value` is zero and nothing is bootstrapped."""
    return returns.lambda_returns(segment, 1.0)


class REINFORCE(PolicyAgent):
    """Monte Carlo policy gradient."""

    learning_rate: float = 3e-3
    final_rate_fraction: float = 0.1
    entropy_weight: float = 0.0
    baseline: bool = setting(True, "Subtract the batch's mean return.")
    max_episode_length: int = setting(
        1_000, "Longer episodes are learnt from in pieces of this length.", at_least=1
    )

    @property
    def experience(self) -> Episodes:
        return Episodes(self.max_episode_length)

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
        g = stop_gradient((self.target_fn or returns_to_go)(segment))
        if self.baseline:
            g -= masked.average(masked.mean(g, valid, axis_name), axis_name)

        objective = pi.log_prob(trajectory.action) * g + self.entropy_bonus(state) * pi.entropy()
        loss = -masked.segment_sum(batch.weight * objective, valid)
        return loss, Info({"entropy": masked.mean(pi.entropy(), valid, axis_name)})
