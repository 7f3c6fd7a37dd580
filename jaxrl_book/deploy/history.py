"""What an agent's actions depend on, besides the latest observation."""

from typing import Any, NamedTuple

import jax
from jax.interpreters.partial_eval import dce_jaxpr

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import Policy
from jaxrl_book.core.stream import TimeStep


class History(NamedTuple):
    """`carry` has the indices of those of its leaves that matter."""

    carry: tuple[int, ...]
    reward: bool
    first: bool


def history_read(agent: Agent, policy: Policy, greedy: bool = True) -> History:
    """What can change an action, at once or any number of steps later."""
    blank = TimeStep.blank(policy.spec, 1)
    leaves, structure = jax.tree.flatten(agent.initial_carry(policy.spec, 1))

    def step(leaves: list[Any], reward: Any, first: Any, timestep: TimeStep, policy: Policy) -> Any:
        carry, key = jax.tree.unflatten(structure, leaves), jax.random.PRNGKey(0)
        timestep = timestep.replace(reward=reward, first=first)
        return agent.act(policy, carry, timestep, key, greedy=greedy)[:2]

    program = jax.make_jaxpr(step)(leaves, blank.reward, blank.first, blank, policy).jaxpr
    needed = [False] * len(leaves)
    while True:  # what a needed leaf is computed from is needed too
        _, used = dce_jaxpr(program, [True, *needed])
        grown = [old or new for old, new in zip(needed, used, strict=False)]
        if grown == needed:
            reward, first = used[len(leaves) : len(leaves) + 2]
            return History(tuple(i for i, x in enumerate(needed) if x), reward, first)
        needed = grown
