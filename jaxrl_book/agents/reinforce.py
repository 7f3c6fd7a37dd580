"""REINFORCE: play whole episodes, then make each action likelier in proportion to what followed.

    G_t  = r_t + gamma r_{t+1} + gamma^2 r_{t+2} + ...
    loss = -sum_t log pi(a_t | s_t) (G_t - baseline)

Williams (1992); Graesser and Keng, chapter 2.
"""

from typing import Any, Literal

import jax
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Episodes,
    Info,
    Policy,
    Spec,
    TimeStep,
    TrainState,
    losses,
    masked,
    returns,
    setting,
)
from jaxrl_book.agents import Acted, Agent, Carry
from jaxrl_book.agents.parts import actor_critic


def returns_to_go(segment: returns.Segment) -> jax.Array:
    """There is no critic, so `segment.value` is zero and nothing is bootstrapped."""
    return returns.lambda_returns(segment, 1.0)


class REINFORCE(actor_critic.Fields, Agent):
    """Monte Carlo policy gradient."""

    learning_rate: float = 3e-3
    final_rate_fraction: float = 0.1
    activation: Literal["relu", "relu6", "selu", "tanh"] = "tanh"
    entropy_weight: float = 0.0
    baseline: bool = setting(True, "Subtract the batch's mean return.")
    max_episode_length: int = setting(
        1_000, "Longer episodes are learnt from in pieces of this length.", at_least=1
    )

    check = actor_critic.check
    init_params = actor_critic.init_params
    forward = actor_critic.forward  # type: ignore[assignment]
    read = actor_critic.read
    beliefs = actor_critic.beliefs
    entropy_bonus = actor_critic.entropy_bonus
    model = actor_critic.network
    initial_carry = actor_critic.initial_carry

    @property
    def experience(self) -> Episodes:
        return Episodes(self.max_episode_length)

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        return actor_critic.start(self, super().init(key, spec))

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: jax.Array, greedy: bool = False
    ) -> Acted:
        pi, carry = actor_critic.step(self, policy, carry, timestep)
        action = pi.mode() if greedy else pi.sample(key)
        return action, carry, {"log_prob": pi.log_prob(action)}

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

        steps = losses.policy_gradient(pi.log_prob(trajectory.action), g)
        steps -= self.entropy_bonus(state) * pi.entropy()
        loss = masked.segment_sum(batch.weight * steps, valid)
        return loss, Info({"entropy": masked.mean(pi.entropy(), valid, axis_name)})
