"""Play without learning, for scores and for videos."""

import contextlib
import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.spec import Discrete, Spec
from jaxrl_book.core.state import Carry, Policy
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.host import HostEnv, stream_seeds
from jaxrl_book.envs.sources import Source
from jaxrl_book.errors import InputError
from jaxrl_book.exploration import redraw_illegal

# A greedy policy can go round in circles for ever where there is no time limit.
FALLBACK_TIME_LIMIT = 10_000
_MOST_AT_ONCE = 100
_EVALUATION = 2**31  # keeps these seeds apart from every actor's


class ActionSelection(NamedTuple):
    """Greedy, or with `sample` as in training; but with chance `epsilon`, uniformly at random."""

    sample: bool = False
    epsilon: float = 0.0

    def check(self, spec: Spec) -> None:
        if self.epsilon and not isinstance(spec.action, Discrete) and not spec.is_bounded:
            raise InputError("epsilon needs actions with finite bounds, to draw among")

    def __str__(self) -> str:
        words = "sampled" if self.sample else "greedy"
        return f"{words} (epsilon {self.epsilon:g})" if self.epsilon else words


GREEDY = ActionSelection()


class Played(NamedTuple):
    returns: list[float]
    lengths: list[int]
    infos: list[dict[str, float]]

    def summary(self) -> dict[str, Any]:
        """Any `info` has the mean of each entry, over the episodes that gave it."""
        names = dict.fromkeys(name for info in self.infos for name in info)
        found = {n: [i[n] for i in self.infos if np.isfinite(i.get(n, np.nan))] for n in names}
        means = {name: float(np.mean(values)) for name, values in found.items() if values}
        scores = {"mean_return": float(np.mean(self.returns)), "returns": self.returns}
        return scores | ({"info": means} if means else {})


@functools.partial(jax.jit, static_argnames="selection")
def choose(
    agent: Agent,
    policy: Policy,
    carry: Carry,
    timestep: TimeStep,
    key: Any,
    selection: ActionSelection,
) -> tuple[jax.Array, Carry, Any]:
    """The actions, the next carry and the next key."""
    if selection == GREEDY:
        return *agent.act(policy, carry, timestep, jax.random.PRNGKey(0), greedy=True)[:2], key
    key, act_key, coin, die = jax.random.split(key, 4)
    action, carry, _ = agent.act(policy, carry, timestep, act_key, greedy=not selection.sample)
    if not selection.epsilon:
        return action, carry, key
    if isinstance(space := policy.spec.action, Discrete):
        uniform = jax.random.randint(die, action.shape, 0, jnp.array(space.sizes))
        if timestep.action_mask is not None:
            masks = space.by_factor(timestep.action_mask)
            keys, draws = jax.random.split(die, len(masks)), uniform.reshape(len(action), -1).T
            legal = [*map(redraw_illegal, keys, draws, masks)]
            uniform = jnp.stack(legal, -1).reshape(action.shape)
    else:
        uniform = space.from_unit(jax.random.uniform(die, action.shape, minval=-1.0))
    strays = jax.random.bernoulli(coin, selection.epsilon, (len(action), *[1] * len(space.shape)))
    return jnp.where(strays, uniform, action), carry, key


def evaluate(
    agent: Agent,
    policy: Policy,
    source: Source,
    episodes: int,
    seed: int,
    selection: ActionSelection = GREEDY,
    in_training: int = _MOST_AT_ONCE,
) -> Played:
    """Raw returns of fresh episodes. Each has its own environment, so short ones gain nothing."""
    played, policy = Played([], [], []), jax.device_put(policy)
    at_once = source.most_at_once(in_training) or _MOST_AT_ONCE
    while (left := episodes - len(played.returns)) > 0:
        seeds = np.random.SeedSequence([seed, _EVALUATION, len(played.returns)])
        each = stream_seeds(seeds, min(left, _MOST_AT_ONCE))
        for start in range(0, len(each), at_once):
            with contextlib.closing(source.make_seeded(each[start : start + at_once])) as env:
                more = play(agent, policy, env, seeds, selection)
            played = Played(*map(operator.add, played, more))
    return played


def play(
    agent: Agent,
    policy: Policy,
    env: HostEnv,
    seeds: np.random.SeedSequence,
    selection: ActionSelection,
    watch: Callable[[Carry, jax.Array], None] | None = None,
) -> Played:
    """One episode in each stream.

    At every observation, the last included, `watch` gets the carry before it and the action chosen.
    """
    carry = agent.initial_carry(policy.spec, env.streams)
    key = jnp.asarray(seeds.spawn(1)[0].generate_state(2))
    scores, lengths = np.zeros(env.streams), np.zeros(env.streams, int)
    playing, infos = np.ones(env.streams, bool), dict[int, dict[str, float]]()
    env.reset()
    while True:
        action, after, key = choose(agent, policy, carry, env.timestep, key, selection)
        if watch:
            watch(carry, action)
        if not playing.any():
            at_ends = [infos.get(stream, {}) for stream in range(env.streams)]
            return Played(scores.tolist(), lengths.tolist(), at_ends)
        carry, lengths = after, lengths + (playing & ~env.timestep.last)
        scores += env.step(np.asarray(action), playing).reward
        infos |= env.numbers
        playing &= ~env.episode_over & (lengths < (env.codec.time_limit or FALLBACK_TIME_LIMIT))
