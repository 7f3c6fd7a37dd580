"""What value-based agents share, in three layers: exploration, a target network, and replay."""

from collections.abc import Callable
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxrl_book.agents.base import Acted, Agent, Carry
from jaxrl_book.core import exploration, masked, returns
from jaxrl_book.core.experience import Priorities, Replayed
from jaxrl_book.core.spec import Discrete, Spec
from jaxrl_book.core.state import Policy, TrainState
from jaxrl_book.core.stream import TimeStep, Trajectory
from jaxrl_book.core.values import Transition
from jaxrl_book.errors import InputError
from jaxrl_book.networks.q import QHead, QNetwork
from jaxrl_book.settings import setting

MAX_JOINT_ACTIONS = 4096
_EPSILON = {"at_least": 0, "at_most": 1, "needs": {"exploration": ("epsilon_greedy",)}}
_TEMPERATURE = {"above": 0, "needs": {"exploration": ("boltzmann",)}}
_PRIORITIZED = {"prioritized": (True,)}


def choices(spec: Spec) -> Discrete:
    if not isinstance(spec.action, Discrete):
        raise InputError(
            "value-based agents need discrete actions, and this environment's are continuous "
            "(Box). Use ppo, a2c_gae, a2c_nstep, a3c or reinforce."
        )
    return spec.action


class ValueAgent(Agent):
    """Learns Q(s, a), and acts on it with some exploration."""

    dueling: bool = setting(False, "Split the head into a value and advantages.")
    exploration: Literal["epsilon_greedy", "boltzmann"] | Callable[..., jax.Array] = setting(
        "epsilon_greedy", "Exploration rule. In Python, also a function (key, q, steps) -> action."
    )
    exploration_steps: int = setting(
        50_000,
        "Steps over which epsilon or the temperature falls.",
        at_least=1,
        needs={"exploration": ("epsilon_greedy", "boltzmann")},
    )
    epsilon_start: float = setting(1.0, "Epsilon at step 0.", **_EPSILON)
    epsilon_end: float = setting(0.05, "Epsilon after exploration_steps.", **_EPSILON)
    epsilon_floor: float | None = setting(None, "Epsilon then falls on to this.", **_EPSILON)
    epsilon_floor_steps: int = setting(
        1_000_000,
        "Step at which the floor is reached.",
        at_least=1,
        needs={"epsilon_floor": (...,)},
    )
    epsilon_ladder: float | None = setting(
        None,
        "Environment i of N ends at epsilon_end^(1 + ladder * i/(N-1)).",
        at_least=0,
        needs={"exploration": ("epsilon_greedy",)},
    )
    epsilon_start_spread: float | None = setting(
        None, "Environment i of N starts at epsilon_start + spread * i/(N-1).", **_EPSILON
    )
    temperature_start: float = setting(5.0, "Boltzmann temperature at step 0.", **_TEMPERATURE)
    temperature_end: float = setting(0.5, "Temperature after exploration_steps.", **_TEMPERATURE)

    def validate(self) -> None:
        if self.epsilon_floor is not None and self.epsilon_floor_steps <= self.exploration_steps:
            raise InputError("epsilon_floor_steps must be above exploration_steps")

    def check(self, spec: Spec) -> None:
        super().check(spec)
        if (count := choices(spec).count) > MAX_JOINT_ACTIONS:
            raise InputError(
                f"{count:,} joint actions are too many to give each a Q-value (the limit is "
                f"{MAX_JOINT_ACTIONS:,}). Use a policy-gradient agent such as ppo."
            )

    def model(self, spec: Spec) -> nn.Module:
        return QNetwork(self.torso(spec), QHead(choices(spec).count, self.style, self.dueling))

    def init_params(self, key: jax.Array, spec: Spec) -> Any:
        return self.model(spec).init(key, spec.zero_obs(1))["params"]

    def initial_carry(self, spec: Spec, streams: int) -> Carry:
        if self.epsilon_ladder is None and self.epsilon_start_spread is None:
            return {}
        return {"rank": jnp.linspace(0.0, 1.0, streams)}

    def forward(self, params: Any, policy: Policy | TrainState, obs: Any) -> Any:
        """The network's output for observations with any leading axes."""
        return self.model(policy.spec).apply({"params": params}, self.inputs(policy, obs))

    def action_values(self, policy: Policy, obs: Any) -> jax.Array:
        return self.forward(policy.params, policy, obs)

    def act(
        self,
        policy: Policy,
        carry: Carry,
        timestep: TimeStep,
        key: jax.Array,
        greedy: bool = False,
    ) -> Acted:
        q = self.action_values(policy, timestep.obs)
        index = q.argmax(-1) if greedy else self.explore(policy, carry, q, key)
        return choices(policy.spec).from_index(index), carry, {}

    def explore(self, policy: Policy, carry: Carry, q: jax.Array, key: jax.Array) -> jax.Array:
        steps = policy.steps.as_float()
        if not isinstance(self.exploration, str):
            return self.exploration(key, q, steps)
        if self.exploration == "epsilon_greedy":
            return exploration.epsilon_greedy(key, q, self.epsilon(steps, carry.get("rank", 0.0)))
        ends = self.temperature_start, self.temperature_end
        temperature = exploration.linear(*ends, self.exploration_steps, steps)
        return exploration.boltzmann(key, q, temperature)

    def epsilon(self, steps: jax.Array, rank: jax.Array | float = 0.0) -> jax.Array:
        """`rank` runs from 0 in the first environment to 1 in the last."""
        start: Any = self.epsilon_start
        end: Any = self.epsilon_end
        if self.epsilon_start_spread is not None:
            start = start + self.epsilon_start_spread * rank
        if self.epsilon_floor is not None:
            duration = self.epsilon_floor_steps - self.exploration_steps
            end = exploration.linear(
                end, self.epsilon_floor, duration, steps - self.exploration_steps
            )
        if self.epsilon_ladder is not None:
            end = end ** (1 + self.epsilon_ladder * rank)
        return exploration.linear(start, end, self.exploration_steps, steps)

    def one_step_transitions(
        self, state: TrainState, trajectory: Trajectory, q_online: jax.Array, q_target: jax.Array
    ) -> Transition:
        """Every step of a trajectory, given values for all T+1 rows."""
        action = choices(state.spec).to_index(trajectory.action)
        return Transition(
            action=action,
            reward=self.rewards(trajectory.timestep)[1:],
            discount=trajectory.discounts(self.gamma),
            q_target=q_target[:-1],
            q_target_next=q_target[1:],
            q_online_next=q_online[1:],
        )

    def sarsa_transitions(
        self, state: TrainState, trajectory: Trajectory, q_online: jax.Array, q_target: jax.Array
    ) -> Transition:
        """Every step but the last, each with the action that was taken after it."""
        if len(trajectory.action) < 2:
            raise InputError("SARSA needs next_action: give from_transitions one, or two steps")
        steps = self.one_step_transitions(state, trajectory, q_online, q_target)
        return jax.tree.map(lambda x: x[:-1], steps)._replace(next_action=steps.action[1:])


class TargetAgent(ValueAgent):
    """Bootstraps from a slow copy of its network."""

    target_update: Literal["hard", "polyak", "online"] = setting(
        "hard", "Replace the target network now and then, blend it each update, or have none."
    )
    target_period: int = setting(
        100, "Time between replacements.", at_least=1, needs={"target_update": ("hard",)}
    )
    target_unit: Literal["updates", "steps"] = setting(
        "updates", "What target_period counts.", needs={"target_update": ("hard",)}
    )
    polyak: float = setting(
        0.01,
        "Share of the online network in each blend.",
        above=0,
        at_most=1,
        needs={"target_update": ("polyak",)},
    )

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        state = super().init(key, spec)
        if self.target_update == "online":
            return state
        # A copy, because one buffer cannot be donated twice.
        return state.replace(target_params=jax.tree.map(jnp.copy, state.params))

    def target_params(self, params: Any, state: TrainState) -> Any:
        online = self.target_update == "online"
        return jax.lax.stop_gradient(params if online else state.target_params)

    def observe(
        self, state: TrainState, trajectory: Trajectory, axis_name: str | None = None
    ) -> TrainState:
        state = super().observe(state, trajectory, axis_name)
        if self.target_unit == "updates":
            return state
        steps = masked.total(trajectory.valid.sum(), axis_name)
        return state.replace(since_target_sync=state.since_target_sync + steps)

    def apply(self, state: TrainState, grads: Any) -> TrainState:
        state = super().apply(state, grads)
        if self.target_update == "online":
            return state
        if self.target_update == "polyak":
            blend = optax.incremental_update(state.params, state.target_params, self.polyak)
            return state.replace(target_params=blend)
        # The clock may jump by many steps, so test for passing the period, not for landing on it.
        elapsed = state.since_target_sync + int(self.target_unit == "updates")
        target = optax.tree.where(elapsed >= self.target_period, state.params, state.target_params)
        return state.replace(target_params=target, since_target_sync=elapsed % self.target_period)


class ReplayAgent(TargetAgent):
    """Learns from n-step windows of past experience."""

    n_step: int = setting(1, "Rewards in each target before it bootstraps.", at_least=1)
    double_q: bool = setting(
        False, "The online network picks the next action.", needs={"target_fn": (None,)}
    )
    replay_capacity: int = setting(100_000, "Steps kept in replay.", at_least=1)
    batch_size: int = setting(64, "Samples per update, over all devices.", at_least=1)
    warmup_steps: int = setting(1_000, "Steps before the first update.", at_least=0)
    train_every: int = setting(8, "Steps between rounds of learning.", at_least=1)
    train_batches: int = setting(1, "Batches drawn in each round.", at_least=1)
    batch_reuse: int = setting(1, "Updates made on each batch.", at_least=1)
    prioritized: bool = setting(False, "Replay surprising samples more often.")
    priority_exponent: float = setting(
        0.6, "Alpha: 0 is uniform, 1 is proportional.", at_least=0, at_most=1, needs=_PRIORITIZED
    )
    priority_floor: float = setting(1e-4, "Added to every priority.", above=0, needs=_PRIORITIZED)
    importance_exponent: float = setting(
        0.4, "Beta at step 0.", at_least=0, at_most=1, needs=_PRIORITIZED
    )
    final_importance_exponent: float = setting(
        1.0, "Beta at the horizon.", at_least=0, at_most=1, needs=_PRIORITIZED
    )

    @property
    def experience(self) -> Replayed:
        betas = self.importance_exponent, self.final_importance_exponent
        priorities = Priorities(self.priority_exponent, self.priority_floor, *betas)
        return Replayed(
            length=self.n_step,
            capacity=self.replay_capacity,
            batch_size=self.batch_size,
            warmup=self.warmup_steps,
            every=self.train_every,
            batches=self.train_batches,
            reuse=self.batch_reuse,
            priorities=priorities if self.prioritized else None,
        )

    def n_step_transition(
        self, params: Any, state: TrainState, trajectory: Trajectory
    ) -> tuple[jax.Array, Transition]:
        """The network's output at each window's first step, and the window as one transition."""
        reward, discount = self.rewards(trajectory.timestep)[1:], trajectory.discounts(self.gamma)
        ahead = returns.n_step(reward, discount, trajectory.continues, self.n_step)
        rows, streams = ahead.index[0], jnp.arange(reward.shape[1])
        obs = jax.tree.map(lambda x: x[0], trajectory.timestep.obs)
        later = jax.tree.map(lambda x: jnp.asarray(x)[1:], trajectory.timestep.obs)
        next_obs = jax.tree.map(lambda x: x[rows - 1, streams], later)
        target_params = self.target_params(params, state)
        return self.forward(params, state, obs), Transition(
            action=choices(state.spec).to_index(trajectory.action[0]),
            reward=ahead.reward[0],
            discount=ahead.discount[0],
            q_target=self.forward(target_params, state, obs),
            q_target_next=self.forward(target_params, state, next_obs),
            q_online_next=self.forward(jax.lax.stop_gradient(params), state, next_obs),
        )
