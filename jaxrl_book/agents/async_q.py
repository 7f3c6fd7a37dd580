"""Asynchronous value learning: many workers decorrelate experience, so no replay is needed.

    one-step Q      target = r + gamma max_a' Q_target(s', a')
    one-step SARSA  target = r + gamma Q_target(s', a'), a' being the action really taken
    n-step Q        target = r + gamma r' + ... + gamma^n max_a' Q_target(s_n, a')
    loss            = sum_t 0.5 (target - Q(s, a))^2

Mnih et al. (2016).
"""

import abc
from typing import Any, Literal

from jax import Array
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Info,
    Policy,
    Segment,
    Spec,
    StaleRollouts,
    TimeStep,
    TrainState,
    Trajectory,
    losses,
    masked,
    returns,
    setting,
)
from jaxrl_book.agents import MAIN, Acted, Carry
from jaxrl_book.agents.parts import exploration, target_network
from jaxrl_book.agents.parts.q_values import (
    ValueAgent,
    of_legal,
    one_step_transitions,
    sarsa_transitions,
)
from jaxrl_book.losses import pick


class AsyncValueAgent(target_network.Fields, ValueAgent):
    max_grad_norm: float | None = 40.0
    layer_norm: bool = True
    epsilon_end: float = 0.2
    epsilon_ladder: float | None = 2.0
    target_period: int = 1_000
    target_unit: Literal["updates", "steps"] = "steps"
    rollout_length: int = setting(
        5, "Steps per environment in each gradient.", group=MAIN, at_least=1
    )
    shared_optimizer: bool = setting(True, "Workers share the optimiser's statistics.")

    @property
    def experience(self) -> StaleRollouts:
        return StaleRollouts(self.rollout_length, shared_optimizer=self.shared_optimizer)

    def init(self, key: Array, spec: Spec) -> TrainState:
        """The online network, its optimiser, and a copy as the target network."""
        return target_network.start(self, super().init(key, spec))

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: Array, greedy: bool = False
    ) -> Acted:
        """The legal action of highest Q, or by default with chance epsilon a random one."""
        q = self.action_values(policy, timestep.obs)
        index, carry = exploration.select(self, policy, carry, timestep, q, key, greedy)
        return policy.spec.discrete().from_index(index), carry, {}

    @abc.abstractmethod
    def targets(
        self, state: TrainState, trajectory: Trajectory, q: Array, q_target: Array
    ) -> Array:
        """A target for each step, from the first on, that has one."""

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        t = batch.trajectory
        q, aux = self.forward(params, state, t.timestep.obs, key=key, training=True)
        q_target = self.forward(target_network.params(self, params, state), state, t.timestep.obs)
        target = stop_gradient(self.targets(state, t, q, q_target))

        q = pick(q[:-1], state.spec.discrete().to_index(t.action))[: len(target)]
        valid = t.valid[: len(target)]
        loss = masked.segment_sum(batch.weight * 0.5 * losses.td_loss(q, target), valid)
        return loss, Info({"q": masked.mean(q, valid, axis_name)}, (target - q) * valid, aux=aux)

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """One step on `loss`. A run splits it: a worker takes the gradient, and `apply` follows."""
        state = self.begin_update(state, batch, key, axis_name)
        return self.descend(state, self.objective(state, batch, key, axis_name), axis_name)

    def apply(self, state: TrainState, grads: Any) -> TrainState:
        """Step, and copy the weights to the target network if `target_period` has passed."""
        return self.sync_target(self.optimizer_step(state, grads))


class AsyncQ(AsyncValueAgent):
    """Asynchronous one-step Q-learning."""

    def targets(
        self, state: TrainState, trajectory: Trajectory, q: Array, q_target: Array
    ) -> Array:
        t = one_step_transitions(self, state, trajectory, q, q_target)
        if self.target_fn is not None:
            return self.target_fn(t)
        return t.reward + t.discount * t.q_target_next.max(-1)


class AsyncSARSA(AsyncValueAgent):
    """Asynchronous one-step SARSA."""

    @property
    def experience(self) -> StaleRollouts:
        return StaleRollouts(self.rollout_length, True, self.shared_optimizer)

    def targets(
        self, state: TrainState, trajectory: Trajectory, q: Array, q_target: Array
    ) -> Array:
        t = sarsa_transitions(self, state, trajectory, q, q_target)
        if self.target_fn is not None:
            return self.target_fn(t)
        return t.reward + t.discount * pick(t.q_target_next, t.next_action)


class AsyncNStepQ(AsyncValueAgent):
    """Asynchronous n-step Q-learning."""

    def targets(
        self, state: TrainState, trajectory: Trajectory, q: Array, q_target: Array
    ) -> Array:
        t = one_step_transitions(self, state, trajectory, q, q_target)
        best = of_legal(state, q_target, trajectory.timestep.action_mask).max(-1)
        segment = Segment(t.reward, t.discount, trajectory.continues, best)
        return self.target_fn(segment) if self.target_fn else returns.lambda_returns(segment, 1.0)
