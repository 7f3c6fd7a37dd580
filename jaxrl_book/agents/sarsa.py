"""SARSA: move Q(s, a) towards the reward plus the value of the action that was taken next.

    target = r + gamma Q(s', a')
    loss   = mean (target - Q(s, a))^2

It is on-policy: each batch is used once, by the policy that collected it.
Rummery and Niranjan (1994); Graesser and Keng, chapter 3.
"""

from typing import Any

import jax
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Info,
    Policy,
    Rollouts,
    Spec,
    TimeStep,
    TrainState,
    Transition,
    losses,
    masked,
    setting,
)
from jaxrl_book.agents import Acted, Agent, Carry
from jaxrl_book.agents.parts import exploration, q_values
from jaxrl_book.losses import pick


def sarsa_target(t: Transition) -> jax.Array:
    return losses.sarsa_target(t.reward, t.discount, t.q_target_next, t.next_action)


class SARSA(q_values.Fields, exploration.Fields, Agent):
    """On-policy temporal-difference learning."""

    final_rate_fraction: float = 0.05
    layer_norm: bool = True
    rollout_length: int = setting(2, "Steps per environment in each update.", at_least=1)

    check = q_values.check
    model = q_values.network
    sarsa_transitions = q_values.sarsa_transitions
    initial_carry = exploration.initial_carry
    explore = exploration.choose
    epsilon = exploration.epsilon

    @property
    def experience(self) -> Rollouts:
        # A rollout's last step waits for the next rollout, where its a' is.
        return Rollouts(self.rollout_length, overlap=True)

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        return super().init(key, spec)  # the weights alone: it bootstraps from them

    def action_values(self, policy: Policy, obs: Any) -> jax.Array:
        return self.forward(policy.params, policy, obs)

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: jax.Array, greedy: bool = False
    ) -> Acted:
        q = self.action_values(policy, timestep.obs)
        index = exploration.best_or_explore(self, policy, carry, timestep, q, key, greedy)
        return policy.spec.discrete().from_index(index), carry, {}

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
        target = stop_gradient((self.target_fn or sarsa_target)(t))

        loss = masked.mean(batch.weight * losses.td_loss(q_taken, target), valid, axis_name)
        return loss, Info({"q": masked.mean(q_taken, valid, axis_name)}, (target - q_taken) * valid)
