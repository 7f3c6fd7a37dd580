"""Critics of continuous actions, Q(s, a), beside the agent's own `model` as the actor.

The parameters are `{"actor": ..., "critics": ...}`. Both see actions as lying between -1 and 1.
"""

from typing import Any

import flax.linen as nn
import jax

from jaxrl_book.agents.base import Agent
from jaxrl_book.agents.parts import target_network
from jaxrl_book.agents.parts.replay import Window
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import Beliefs, Carry, Policy, TrainState
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.errors import InputError
from jaxrl_book.losses import Transition
from jaxrl_book.networks import Critics
from jaxrl_book.settings import Settings, setting

__all__ = ["Fields", "beliefs", "check", "init_params", "network", "transition", "values"]


class Fields(Settings):
    num_critics: int = setting(2, "Critics. Targets take their lowest.", at_least=1, at_most=32)
    n_step: int = setting(1, "Rewards in each target before it bootstraps.", at_least=1)


def check(agent: Agent, spec: Spec) -> None:
    """`Agent.check`, and that the actions are continuous and bounded."""
    spec.bounded()
    Agent.check(agent, spec)
    if agent.hidden_sizes == ():
        raise InputError("hidden_sizes must have a layer, in which the action meets the state")


def network(agent: Any, spec: Spec) -> nn.Module:
    return Critics(tuple(agent.torso(spec) for _ in range(agent.num_critics)), agent.style)


def init_params(agent: Agent, key: jax.Array, spec: Spec) -> Any:
    actor_key, critics_key = jax.random.split(key)
    critics = network(agent, spec).init(critics_key, spec.zero_obs(1), spec.zero_action(1))
    return {"actor": Agent.init_params(agent, actor_key, spec), "critics": critics["params"]}


def values(
    agent: Agent, params: Any, policy: Policy | TrainState, obs: Any, unit_action: jax.Array
) -> Any:
    """[..., critics]: what each makes of `obs` and `unit_action` [..., size]."""
    inputs = agent.inputs(policy, obs), unit_action
    return network(agent, policy.spec).apply({"params": params["critics"]}, *inputs)


def transition(
    agent: Any, params: Any, state: TrainState, w: Window, next_action: jax.Array
) -> tuple[jax.Array, Transition]:
    """The values of the actions taken, and the window as a transition. All are [B, critics].

    It calls the agent's own `values`, and needs a target network.
    """
    action = state.spec.bounded().to_unit(w.action)
    slow = target_network.params(agent, params, state)
    return agent.values(params, state, w.obs, action), Transition(
        action=action,
        reward=w.reward,
        discount=w.discount,
        q_target=agent.values(slow, state, w.obs, action),
        q_target_next=agent.values(slow, state, w.next_obs, next_action),
        q_online_next=agent.values(jax.lax.stop_gradient(params), state, w.next_obs, next_action),
        next_action=next_action,
    )


def beliefs(agent: Any, state: TrainState, carry: Carry, timestep: TimeStep) -> Beliefs:
    """The lowest critic's value of the greedy action."""
    action = agent.act(state.policy, carry, timestep, jax.random.PRNGKey(0), greedy=True)[0]
    unit = state.spec.bounded().to_unit(action)
    return Beliefs(agent.values(state.params, state, timestep.obs, unit).min(-1))
