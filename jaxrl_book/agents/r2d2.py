"""R2D2: recurrent double Q-learning from replayed, overlapping sequences.

Each sequence starts from the LSTM state that the actor had. That state is out of date, so the
first few steps only refresh it (burn-in) and the rest are learnt from:

    target   = h(r + ... + gamma^n h^-1(Q_target(s_n, argmax_a Q_online(s_n, a))))
    loss     = mean 0.5 (target - Q(s, a))^2
    priority = eta max |td_error| + (1 - eta) mean |td_error|

h squashes large values. Sequences run across episode boundaries, where the state is reset, so an
episode's first steps are trained like any others. Kapturowski et al. (2019).
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrl_book import (
    Batch,
    Beliefs,
    Info,
    InputError,
    Policy,
    Replayed,
    Spec,
    TimeStep,
    TrainState,
    Trajectory,
    losses,
    masked,
    networks,
    returns,
    setting,
)
from jaxrl_book.agents import MAIN, Acted, Carry
from jaxrl_book.agents.parts import exploration, replay, target_network
from jaxrl_book.agents.parts.q_values import (
    ValueAgent,
    one_step_transitions,
)
from jaxrl_book.losses import pick, rescale, unrescale
from jaxrl_book.networks.q import RecurrentQNetwork


class R2D2(replay.Fields, target_network.Fields, ValueAgent):
    """Recurrent replay distributed DQN."""

    max_grad_norm: float | None = 10.0
    hidden_sizes: tuple[int, ...] | None = (64,)
    dueling: bool = True
    batch_size: int = 32
    train_every: int = 64
    target_period: int = 50
    epsilon_end: float = 0.4
    epsilon_ladder: float | None = 7.0
    prioritized: bool = True
    priority_exponent: float = 0.9
    importance_exponent: float = 0.6
    final_importance_exponent: float = 0.6
    n_step: int = setting(5, "Rewards in each target before it bootstraps.", group=MAIN, at_least=1)
    double_q: bool = setting(
        True, "The online network picks the next action.", needs={"target_fn": (None,)}
    )
    lstm_size: int = setting(64, "Units in the LSTM.", at_least=1)
    head_sizes: tuple[int, ...] = setting((), "Dense layers after the LSTM.", at_least=1)
    feed_back: bool = setting(True, "Feed the LSTM the last action and reward.")
    burn_in: int = setting(4, "Steps that only refresh the stored state.", at_least=0)
    trace_length: int = setting(16, "Steps learnt from after the burn-in.", at_least=1)
    sequence_period: int = setting(8, "Steps between the starts of sequences.", at_least=1)
    rescale_eps: float | None = setting(1e-3, "Epsilon of h. none turns it off.", at_least=0)
    priority_max_weight: float = setting(
        0.9, "Eta.", at_least=0, at_most=1, needs={"prioritized": (True,)}
    )

    def validate(self) -> None:
        for name, steps in (("sequence_period", self.sequence_period), ("n_step", self.n_step)):
            if steps > self.trace_length:
                raise InputError(f"{name} must be at most trace_length, {self.trace_length}")

    @property
    def experience(self) -> Replayed:
        """Sequences from replay, each with the carry that the actor had at its start."""
        return replay.experience(self, self.burn_in + self.trace_length, self.sequence_period)

    def model(self, spec: Spec) -> nn.Module:
        head = self.head(spec, sizes=self.head_sizes)
        return RecurrentQNetwork(self.torso(spec), networks.LSTM(self.lstm_size), head)

    def initial_carry(self, spec: Spec, streams: int) -> Carry:
        memory, action = networks.empty_memory(streams, self.lstm_size), jnp.zeros(streams, "int32")
        return super().initial_carry(spec, streams) | {"memory": memory, "action": action}

    def init_params(self, key: Array, spec: Spec) -> Any:
        step = jax.tree.map(lambda x: x[None], TimeStep.start(spec.zero_obs(1)))
        side_input = self._side_input(spec, step, jnp.zeros((1, 1), jnp.int32))
        memory = networks.empty_memory(1, self.lstm_size)
        return self.model(spec).init(key, memory, step.obs, side_input, step.first)["params"]

    def init(self, key: Array, spec: Spec) -> TrainState:
        """The online network, its optimiser, and a copy as the target network."""
        return target_network.start(self, super().init(key, spec))

    def unroll(
        self,
        params: Any,
        policy: Policy | TrainState,
        memory: Any,
        timestep: TimeStep,
        last_action: Array,
        **mode: Any,
    ) -> Any:
        """A recurrent `forward`: the memory after time-major steps, and the values at each."""
        side_input = self._side_input(policy.spec, self.normalized(policy, timestep), last_action)
        inputs = memory, self.inputs(policy, timestep.obs), side_input, timestep.first
        return self.apply_model(self.model(policy.spec), params, *inputs, **mode)

    def beliefs(self, state: TrainState, carry: Carry, timestep: TimeStep) -> Beliefs:
        step, last_action = jax.tree.map(lambda x: x[None], (timestep, carry["action"]))
        q = self.unroll(state.params, state, carry["memory"], step, last_action)[1][0]
        return Beliefs.of_q(self.unsquashed(q)).in_units(*self.value_units(state))

    def unsquashed(self, q: Array) -> Array:
        """h^-1"""
        return q if self.rescale_eps is None else unrescale(q, self.rescale_eps)

    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: Array, greedy: bool = False
    ) -> Acted:
        step, last_action = jax.tree.map(lambda x: x[None], (timestep, carry["action"]))
        memory, q = self.unroll(policy.params, policy, carry["memory"], step, last_action)
        index, carry = exploration.select(self, policy, carry, timestep, q[0], key, greedy)
        carry = carry | {"memory": memory, "action": index}
        return policy.spec.discrete().from_index(index), carry, {}

    def after_burn_in(
        self, params: Any, state: TrainState, trajectory: Trajectory, **mode: Any
    ) -> Any:
        """`unroll` over the rows after the burn-in, which passes no gradient."""
        carry = self.initial_carry(state.spec, trajectory.action.shape[1]) | trajectory.carry
        actions = state.spec.discrete().to_index(trajectory.action)
        rows = trajectory.timestep, jnp.concatenate([carry["action"][None], actions])
        memory = carry["memory"]
        if self.burn_in:
            early = jax.tree.map(lambda x: x[: self.burn_in], rows)
            memory, _ = self.unroll(stop_gradient(params), state, memory, *early)
        late = jax.tree.map(lambda x: x[self.burn_in :], rows)
        return self.unroll(params, state, stop_gradient(memory), *late, **mode)

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        if (length := len(batch.trajectory.action)) <= self.burn_in:
            raise InputError(f"action has {length} step(s), and burn_in takes {self.burn_in}")
        slow = target_network.params(self, params, state)
        (_, q), aux = self.after_burn_in(params, state, batch.trajectory, key=key, training=True)
        _, q_target = self.after_burn_in(slow, state, batch.trajectory)

        trace = batch.trajectory.window(self.burn_in, length)
        t = one_step_transitions(self, state, trace, q, self.unsquashed(q_target))
        ahead = returns.n_step(t.reward, t.discount, trace.continues, self.n_step)
        t = t._replace(
            reward=ahead.reward,
            discount=ahead.discount,
            q_target_next=jnp.take_along_axis(t.q_target_next, ahead.index[..., None] - 1, 0),
            q_online_next=jnp.take_along_axis(t.q_online_next, ahead.index[..., None] - 1, 0),
        )
        best = (t.q_online_next if self.double_q else t.q_target_next).argmax(-1)
        target = t.reward + t.discount * pick(t.q_target_next, best)
        if self.target_fn is not None:
            target = self.target_fn(t)
        if self.rescale_eps is not None:
            target = rescale(target, self.rescale_eps)

        q_taken, valid = pick(q[:-1], t.action), trace.valid
        loss = masked.mean(batch.weight * 0.5 * losses.td_loss(q_taken, target), valid, axis_name)
        td_error = (stop_gradient(target) - q_taken) * valid
        size, eta = jnp.abs(td_error), self.priority_max_weight
        priorities = eta * size.max(0) + (1 - eta) * size.sum(0) / jnp.maximum(valid.sum(0), 1)
        metrics = {"q": masked.mean(self.unsquashed(q_taken), valid, axis_name)}
        return loss, Info(metrics, td_error, priorities, aux)

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """One gradient step on one batch from replay."""
        state = self.begin_update(state, batch, key, axis_name)  # checks the arguments
        loss = self.objective(state, batch, key, axis_name)  # `loss`, of the parameters alone
        return self.descend(state, loss, axis_name)  # takes its gradient, and calls `apply`

    def apply(self, state: TrainState, grads: Any) -> TrainState:
        state = self.optimizer_step(state, grads)  # by default Adam, at a rate that may anneal
        return self.sync_target(state)  # by default a copy, every `target_period` updates

    def _side_input(self, spec: Spec, timestep: TimeStep, last_action: Array) -> Array:
        if not self.feed_back:
            return jnp.zeros((*last_action.shape, 0), jnp.float32)
        action = nn.one_hot(last_action, spec.discrete().count, dtype=jnp.float32)
        both = jnp.concatenate([action, self.rewards(timestep)[..., None]], axis=-1)
        return jnp.where(timestep.first[..., None], 0.0, both)
