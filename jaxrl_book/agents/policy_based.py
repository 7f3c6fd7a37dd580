"""What policy-gradient agents share: sampling actions, and reading a trajectory with a critic."""

from typing import Any, Literal

import jax
import jax.numpy as jnp

from jaxrl_book.agents.base import Acted, Agent, Carry
from jaxrl_book.core import masked
from jaxrl_book.core.distributions import Distribution
from jaxrl_book.core.exploration import linear
from jaxrl_book.core.moments import Moments
from jaxrl_book.core.returns import Segment
from jaxrl_book.core.spec import Discrete, Spec
from jaxrl_book.core.state import Policy, TrainState
from jaxrl_book.core.stream import TimeStep, Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.networks.actor_critic import ActorCritic, PolicyHead
from jaxrl_book.settings import setting


class PolicyAgent(Agent):
    """Learns pi(a | s) directly, for discrete or continuous actions."""

    activation: Literal["relu", "relu6", "selu", "tanh"] = "tanh"
    entropy_weight: float = setting(0.01, "Bonus for an undecided policy.", at_least=0)
    entropy_steps: int | None = setting(
        None, "The entropy weight falls linearly to 0 over this many steps.", at_least=1
    )
    gaussian: Literal["free", "bounded"] = setting(
        "free",
        "Continuous actions: a linear mean with one learnt deviation per dimension, or a tanh "
        "mean with a softplus deviation that depends on the state.",
    )
    normalize_rewards: bool = setting(
        False, "Divide rewards by the running deviation of the discounted return."
    )

    def check(self, spec: Spec) -> None:
        super().check(spec)
        if isinstance(spec.action, Discrete) and self.gaussian != "free":
            raise InputError("gaussian has no effect on discrete actions; set it to free")

    def model(self, spec: Spec) -> ActorCritic:
        head = PolicyHead(spec.action, self.style, self.gaussian)
        return ActorCritic(self.torso(spec), head, has_critic=False)

    def init_params(self, key: jax.Array, spec: Spec) -> Any:
        memory, first = self.initial_carry(spec, 1).get("memory"), jnp.ones((1, 1), bool)
        return self.model(spec).init(key, spec.zero_obs(1, 1), memory, first)["params"]

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        state = super().init(key, spec)
        return state.replace(return_moments=Moments.empty()) if self.normalize_rewards else state

    def initial_carry(self, spec: Spec, streams: int) -> Carry:
        return {"return": jnp.zeros(streams)} if self.normalize_rewards else {}

    def forward(
        self, params: Any, policy: Policy | TrainState, carry: Carry, timestep: TimeStep
    ) -> Any:
        """The policy, the value and the memory after time-major `timestep`s."""
        carry = self.initial_carry(policy.spec, timestep.first.shape[1]) | carry
        obs, model = self.inputs(policy, timestep.obs), self.model(policy.spec)
        return model.apply({"params": params}, obs, carry.get("memory"), timestep.first)

    def act(
        self,
        policy: Policy,
        carry: Carry,
        timestep: TimeStep,
        key: jax.Array,
        greedy: bool = False,
    ) -> Acted:
        one_row = jax.tree.map(lambda x: x[None], timestep)
        pi, _, memory = self.forward(policy.params, policy, carry, one_row)
        pi = jax.tree.map(lambda x: x[0], pi)
        action = pi.mode() if greedy else pi.sample(key)
        if memory is not None:
            carry = carry | {"memory": memory}
        if self.normalize_rewards:
            carry = carry | {"return": self._running_return(carry["return"], timestep)}
        return action, carry, {"log_prob": pi.log_prob(action)}

    def observe(
        self, state: TrainState, trajectory: Trajectory, axis_name: str | None = None
    ) -> TrainState:
        if self.normalize_rewards:

            def advance(total: jax.Array, timestep: TimeStep) -> tuple[jax.Array, jax.Array]:
                total = self._running_return(total, timestep)
                return total, total

            steps = trajectory.timestep.replace(obs=None)
            totals = jax.lax.scan(advance, trajectory.carry["return"], steps)[1][1:]
            seen = state.return_moments.update(totals, trajectory.valid, axis_name)
            state = state.replace(return_moments=seen)
        return super().observe(state, trajectory, axis_name)

    def read(
        self, params: Any, state: TrainState, trajectory: Trajectory
    ) -> tuple[Distribution, Segment]:
        """The policy at each of the T steps, and their rewards, discounts and values."""
        pi, value, _ = self.forward(params, state, trajectory.carry, trajectory.timestep)
        reward = self.rewards(trajectory.timestep)[1:]
        if self.normalize_rewards:
            deviation = jnp.sqrt(state.return_moments.variance + 1e-8)
            reward = jnp.clip(reward / deviation, -10.0, 10.0)
        segment = Segment(reward, trajectory.discounts(self.gamma), trajectory.continues, value)
        return jax.tree.map(lambda x: x[:-1], pi), segment

    def entropy_bonus(self, state: TrainState) -> jax.Array | float:
        """The entropy's weight in the loss, at this point of the run."""
        if self.entropy_steps is None:
            return self.entropy_weight
        return linear(self.entropy_weight, 0.0, self.entropy_steps, state.steps.as_float())

    def _running_return(self, total: jax.Array, timestep: TimeStep) -> jax.Array:
        return jnp.where(timestep.first, 0.0, self.gamma * total + self.rewards(timestep))


class ActorCriticAgent(PolicyAgent):
    """Also learns V(s), to bootstrap its returns and to judge its actions."""

    rollout_length: int = setting(32, "Steps per environment in each update.", at_least=1)
    shared_torso: bool = setting(False, "Actor and critic share one torso.")
    value_weight: float = setting(0.5, "Weight of the critic's squared error.", at_least=0)
    normalize_advantages: bool = setting(False, "Standardise advantages, but not value targets.")

    def model(self, spec: Spec) -> ActorCritic:
        head = PolicyHead(spec.action, self.style, self.gaussian)
        critic_torso = None if self.shared_torso else self.torso(spec)
        return ActorCritic(self.torso(spec), head, critic_torso=critic_torso)

    def advantages(
        self, targets: jax.Array, segment: Segment, valid: jax.Array, axis_name: str | None
    ) -> jax.Array:
        advantage = jax.lax.stop_gradient(targets - segment.value[:-1])
        if self.normalize_advantages:
            return masked.standardize(advantage, valid, axis_name)
        return advantage
