"""A network with one value for each discrete action, and the transitions that train it."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_book.agents.base import Agent
from jaxrl_book.agents.parts import replay, target_network
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import TrainState
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.losses import Transition
from jaxrl_book.masked import rule_out
from jaxrl_book.networks import QHead, QNetwork
from jaxrl_book.settings import Settings, setting

__all__ = [
    "Fields",
    "NStepFields",
    "among_legal",
    "check",
    "n_step_transition",
    "network",
    "of_legal",
    "one_step_transitions",
    "sarsa_transitions",
]
MAX_JOINT_ACTIONS = 4096


class Fields(Settings):
    dueling: bool = setting(False, "Split the head into a value and advantages.")


class NStepFields(Fields):
    n_step: int = setting(1, "Rewards in each target before it bootstraps.", at_least=1)
    double_q: bool = setting(
        False, "The online network picks the next action.", needs={"target_fn": (None,)}
    )


def check(agent: Agent, spec: Spec) -> None:
    """`Agent.check`, and that each action can have a value of its own."""
    Agent.check(agent, spec)
    if (count := spec.discrete().count) > MAX_JOINT_ACTIONS:
        raise InputError(
            f"{count:,} joint actions are too many to give each a Q-value (the limit is "
            f"{MAX_JOINT_ACTIONS:,}). Use a policy-gradient agent such as ppo."
        )


def network(agent: Any, spec: Spec, atoms: int | None = None) -> nn.Module:
    """The agent's torso, with a head that gives [..., actions] or [..., actions, atoms]."""
    head = QHead(spec.discrete().count, agent.style, agent.dueling, atoms)
    return QNetwork(agent.torso(spec), head)


def of_legal(state: TrainState, q: jax.Array, action_mask: Any) -> jax.Array:
    """`q` [..., actions] or [..., actions, N], with illegal actions ruled out."""
    return rule_out(q, state.spec.discrete().joint_mask(action_mask))


def among_legal(state: TrainState, t: Transition, w: replay.Window) -> Transition:
    """A window's transition, with illegal actions ruled out in all its values."""
    return t._replace(
        q_target=of_legal(state, t.q_target, w.action_mask),
        q_target_next=of_legal(state, t.q_target_next, w.next_action_mask),
        q_online_next=of_legal(state, t.q_online_next, w.next_action_mask),
    )


def one_step_transitions(
    agent: Agent,
    state: TrainState,
    trajectory: Trajectory,
    q_online: jax.Array,
    q_target: jax.Array,
) -> Transition:
    """Every step of a trajectory, [T, B], given values for all T + 1 rows."""
    q_online, q_target = (
        of_legal(state, q, trajectory.timestep.action_mask) for q in (q_online, q_target)
    )
    return Transition(
        action=state.spec.discrete().to_index(trajectory.action),
        reward=agent.rewards(trajectory.timestep)[1:],
        discount=trajectory.discounts(agent.gamma),
        q_target=q_target[:-1],
        q_target_next=q_target[1:],
        q_online_next=q_online[1:],
    )


def sarsa_transitions(
    agent: Agent,
    state: TrainState,
    trajectory: Trajectory,
    q_online: jax.Array,
    q_target: jax.Array,
) -> Transition:
    """Every step but the last, [T - 1, B], each with the action that was taken after it."""
    if len(trajectory.action) < 2:
        raise InputError("SARSA needs next_action: give from_transitions one, or two steps")
    if (legal := trajectory.timestep.action_mask) is not None:  # what was taken keeps its value
        space = state.spec.discrete()
        action = trajectory.action.reshape(*trajectory.valid.shape, -1)
        taken = [jax.nn.one_hot(action[..., i], n, dtype=bool) for i, n in enumerate(space.factors)]
        legal = jnp.asarray(legal, bool).at[:-1].max(jnp.concatenate(taken, -1))
        trajectory = trajectory.replace(timestep=trajectory.timestep.replace(action_mask=legal))
    steps = one_step_transitions(agent, state, trajectory, q_online, q_target)
    return jax.tree.map(lambda x: x[:-1], steps)._replace(next_action=steps.action[1:])


def n_step_transition(
    agent: Any, params: Any, state: TrainState, trajectory: Trajectory
) -> tuple[jax.Array, Transition]:
    """The network's output at each window's first step, and the window as one transition, [B].

    The agent needs `NStepFields` and a target network.
    """
    w = replay.window(agent, trajectory, agent.n_step)
    target_params = target_network.params(agent, params, state)
    q = agent.forward(params, state, w.obs)
    t = Transition(
        action=state.spec.discrete().to_index(w.action),
        reward=w.reward,
        discount=w.discount,
        q_target=agent.forward(target_params, state, w.obs),
        q_target_next=agent.forward(target_params, state, w.next_obs),
        q_online_next=agent.forward(jax.lax.stop_gradient(params), state, w.next_obs),
    )
    return q, among_legal(state, t, w)
