"""A network that gives a distribution over actions, discrete or continuous, and maybe a value.

An agent binds the functions that it wants as methods: `forward = actor_critic.forward`. Those
that run the network call the agent's own `model`, `initial_carry` and `forward`.
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp

from jaxrl_book import masked
from jaxrl_book.agents.base import Agent
from jaxrl_book.agents.parts import reward_scaling
from jaxrl_book.core.spec import Discrete, Spec
from jaxrl_book.core.state import Beliefs, Carry, Policy, TrainState
from jaxrl_book.core.stream import TimeStep, Trajectory
from jaxrl_book.distributions import Distribution
from jaxrl_book.errors import InputError
from jaxrl_book.exploration import linear
from jaxrl_book.masked import rule_out
from jaxrl_book.networks import ActorCritic, PolicyHead, empty_memory
from jaxrl_book.returns import Segment
from jaxrl_book.settings import setting

__all__ = [
    "CriticFields",
    "Fields",
    "advantages",
    "beliefs",
    "check",
    "entropy_bonus",
    "forward",
    "init_params",
    "initial_carry",
    "network",
    "read",
    "start",
    "step",
]
_MOST_LISTED = 4096  # joint actions


class Fields(reward_scaling.Fields):
    entropy_weight: float = setting(0.01, "Bonus for an undecided policy.", at_least=0)
    entropy_steps: int | None = setting(
        None, "The entropy weight falls linearly to 0 over this many steps.", at_least=1
    )
    gaussian: Literal["free", "bounded"] = setting(
        "free",
        "Continuous actions: a linear mean with one learnt deviation per dimension, or a tanh "
        "mean with a softplus deviation that depends on the state.",
    )
    initial_std: float = setting(
        1.0,
        "Continuous actions: the deviation at step 0, as a share of half their range.",
        above=0,
        needs={"gaussian": ("free",)},
    )


class CriticFields(Fields):
    rollout_length: int = setting(32, "Steps per environment in each update.", at_least=1)
    shared_torso: bool = setting(False, "Actor and critic share one torso.")
    value_weight: float = setting(0.5, "Weight of the critic's squared error.", at_least=0)
    normalize_advantages: bool = setting(False, "Standardise advantages, but not value targets.")


def check(agent: Any, spec: Spec) -> None:
    """`Agent.check`, and that the policy's settings suit the actions."""
    Agent.check(agent, spec)
    if isinstance(spec.action, Discrete) and agent.gaussian != "free":
        raise InputError("gaussian has no effect on discrete actions; set it to free")
    if isinstance(spec.action, Discrete) and type(std := agent.initial_std) is float and std != 1:
        raise InputError("initial_std has no effect on discrete actions; set it to 1")


def network(agent: Any, spec: Spec, lstm_size: int | None = None) -> ActorCritic:
    """It has a critic if the agent has `CriticFields`."""
    has_critic = isinstance(agent, CriticFields)
    critic_torso = agent.torso(spec) if has_critic and not agent.shared_torso else None
    head = PolicyHead(spec.action, agent.style, agent.gaussian, agent.initial_std)
    return ActorCritic(agent.torso(spec), head, has_critic, critic_torso, lstm_size)


def init_params(agent: Agent, key: jax.Array, spec: Spec) -> Any:
    memory, first = agent.initial_carry(spec, 1).get("memory"), jnp.ones((1, 1), bool)
    return agent.model(spec).init(key, spec.zero_obs(1, 1), memory, first)["params"]


def start(agent: Fields, state: TrainState) -> TrainState:
    """A new state with the statistics that `normalize_rewards` needs."""
    return reward_scaling.start(agent, state)


def initial_carry(agent: Any, spec: Spec, streams: int, lstm_size: int | None = None) -> Carry:
    carry = reward_scaling.initial_carry(agent, streams)
    if lstm_size is None:
        return carry
    torsos = 2 if isinstance(agent, CriticFields) and not agent.shared_torso else 1
    return carry | {"memory": tuple(empty_memory(streams, lstm_size) for _ in range(torsos))}


def forward(
    agent: Agent, params: Any, policy: Policy | TrainState, carry: Carry, timestep: TimeStep
) -> Any:
    """The distribution over legal actions, and the value, at time-major steps; and the memory."""
    carry = agent.initial_carry(policy.spec, timestep.first.shape[1]) | carry
    obs, model = agent.inputs(policy, timestep.obs), agent.model(policy.spec)
    outputs: Any = model.apply({"params": params}, obs, carry.get("memory"), timestep.first)
    pi, value, memory = outputs
    if (legal := timestep.action_mask) is None:
        return pi, value, memory
    masks = jax.tree.unflatten(jax.tree.structure(pi), policy.spec.discrete().by_factor(legal))
    return jax.tree.map(rule_out, pi, masks), value, memory


def step(
    agent: Any, policy: Policy, carry: Carry, timestep: TimeStep
) -> tuple[Distribution, Carry]:
    """The distribution at one `timestep` [B], and the next carry."""
    one_row = jax.tree.map(lambda x: x[None], timestep)
    pi, _, memory = agent.forward(policy.params, policy, carry, one_row)
    carry = carry if memory is None else carry | {"memory": memory}
    return jax.tree.map(lambda x: x[0], pi), reward_scaling.follow(agent, carry, timestep)


def read(
    agent: Any, params: Any, state: TrainState, trajectory: Trajectory
) -> tuple[Distribution, Segment]:
    """The distribution at each of the T steps, and their rewards, discounts and values."""
    pi, value, _ = agent.forward(params, state, trajectory.carry, trajectory.timestep)
    reward = reward_scaling.scaled(agent, state, agent.rewards(trajectory.timestep)[1:])
    segment = Segment(reward, trajectory.discounts(agent.gamma), trajectory.continues, value)
    return jax.tree.map(lambda x: x[:-1], pi), segment


def advantages(
    agent: CriticFields,
    targets: jax.Array,
    segment: Segment,
    valid: jax.Array,
    axis_name: str | None,
) -> jax.Array:
    """[T, B]: the targets less the values, standardised if the agent says so."""
    advantage = jax.lax.stop_gradient(targets - segment.value[:-1])
    if agent.normalize_advantages:
        return masked.standardize(advantage, valid, axis_name)
    return advantage


def entropy_bonus(agent: Fields, state: TrainState) -> jax.Array | float:
    """The entropy's weight in the loss, at this point of the run."""
    if agent.entropy_steps is None:
        return agent.entropy_weight
    return linear(agent.entropy_weight, 0.0, agent.entropy_steps, state.steps.as_float())


def beliefs(agent: Any, state: TrainState, carry: Carry, timestep: TimeStep) -> Beliefs:
    """The critic's value, and for discrete actions the chance of each joint one."""
    one_row = jax.tree.map(lambda x: x[None], timestep)
    pi, value = jax.tree.map(lambda x: x[0], agent.forward(state.params, state, carry, one_row)[:2])
    value = (
        value * reward_scaling.deviation(agent, state) if isinstance(agent, CriticFields) else None
    )
    if not isinstance(space := state.spec.action, Discrete) or space.count > _MOST_LISTED:
        return Beliefs(value)

    def chance(action: jax.Array) -> jax.Array:
        return jnp.exp(pi.log_prob(jnp.broadcast_to(action, pi.mode().shape)))

    return Beliefs(
        value, probabilities=jax.vmap(chance, 0, -1)(space.from_index(jnp.arange(space.count)))
    )
