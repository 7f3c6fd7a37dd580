"""SARSA: move Q(s, a) towards the reward plus the value of the action that was taken next.

    target = r + gamma Q(s', a')
    loss   = mean (target - Q(s, a))^2

It is on-policy: each batch is used once, by the policy that collected it.
Rummery and Niranjan (1994); Graesser and Keng, chapter 3.
"""

from typing import Any

from jax import Array
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Info,
    Policy,
    Rollouts,
    Spec,
    TimeStep,
    TrainState,
    losses,
    masked,
    setting,
)
from jaxrl_book.agents import MAIN, Acted, Carry
from jaxrl_book.agents.parts import exploration
from jaxrl_book.agents.parts.q_values import (
    ValueAgent,
    sarsa_transitions,
)
from jaxrl_book.losses import pick


class SARSA(ValueAgent):
    """On-policy temporal-difference learning."""

    layer_norm: bool = True
    rollout_length: int = setting(
        2, "Steps per environment in each update.", group=MAIN, at_least=1
    )

    @property
    def experience(self) -> Rollouts:
        """A rollout's last step waits for the next rollout, where its a' is."""
        return Rollouts(self.rollout_length, overlap=True)

    def init(self, key: Array, spec: Spec) -> TrainState:
        """One Q-network and its optimiser. It bootstraps from itself."""
        return super().init(key, spec)

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: Array, greedy: bool = False
    ) -> Acted:
        """The legal action of highest Q, or by default with chance epsilon a random one."""
        q = self.action_values(policy, timestep.obs)
        index, carry = exploration.select(self, policy, carry, timestep, q, key, greedy)
        return policy.spec.discrete().from_index(index), carry, {}

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        trajectory, valid = batch.trajectory, batch.trajectory.valid[:-1]
        q, aux = self.forward(params, state, trajectory.timestep.obs, key=key, training=True)
        t = sarsa_transitions(self, state, trajectory, q, q)
        target = t.reward + t.discount * pick(t.q_target_next, t.next_action)
        target = stop_gradient(target if self.target_fn is None else self.target_fn(t))

        q = pick(q[:-2], t.action)
        loss = masked.mean(batch.weight * losses.td_loss(q, target), valid, axis_name)
        return loss, Info({"q": masked.mean(q, valid, axis_name)}, (target - q) * valid, aux=aux)

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """One optimiser step on a fresh rollout, which is then thrown away."""
        state = self.begin_update(state, batch, key, axis_name)
        return self.descend(state, self.objective(state, batch, key, axis_name), axis_name)
