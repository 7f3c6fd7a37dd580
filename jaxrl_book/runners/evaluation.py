"""Greedy play, for scores and for videos."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import Carry, Policy
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.sources import Source

# A greedy policy can go round in circles for ever where there is no time limit.
FALLBACK_TIME_LIMIT = 10_000
_MOST_AT_ONCE = 100
_EVALUATION = 2**31  # keeps these seeds apart from every actor's


@jax.jit
def act_greedily(agent: Agent, policy: Policy, carry: Carry, timestep: TimeStep) -> Any:
    return agent.act(policy, carry, timestep, jax.random.PRNGKey(0), greedy=True)[:2]


def evaluate(agent: Agent, policy: Policy, source: Source, episodes: int, seed: int) -> list[float]:
    """Raw returns of fresh episodes. Each has its own environment, so short ones gain nothing."""
    returns: list[float] = []
    policy = jax.device_put(policy)
    while (left := episodes - len(returns)) > 0:
        seeds = np.random.SeedSequence([seed, _EVALUATION, len(returns)])
        with contextlib.closing(source.make(min(left, _MOST_AT_ONCE), seeds)) as env:
            returns += play(agent, policy, env)
    return returns


def play(
    agent: Agent, policy: Policy, env: HostEnv, watch: Callable[[], None] = lambda: None
) -> list[float]:
    """One episode in each stream. `watch` is called after the reset and after every step."""
    carry = agent.initial_carry(policy.spec, env.streams)
    scores, lengths = np.zeros(env.streams), np.zeros(env.streams, int)
    playing = np.ones(env.streams, bool)
    env.reset()
    watch()
    while playing.any():
        action, carry = act_greedily(agent, policy, carry, env.timestep)
        lengths += ~env.timestep.last
        scores += env.step(np.asarray(action), playing).reward
        playing &= ~env.episode_over & (lengths < (env.codec.time_limit or FALLBACK_TIME_LIMIT))
        watch()
    return scores.tolist()
