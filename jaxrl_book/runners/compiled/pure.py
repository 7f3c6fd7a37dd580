"""A whole training run as one pure function, for use under your own `jit` and `vmap`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend.generators import unroll_small_draws
from jaxrl_book.core.counter import Counter
from jaxrl_book.core.state import TrainState
from jaxrl_book.runners.base import zero_totals
from jaxrl_book.runners.compiled.rounds import Rounds


class Trained(NamedTuple):
    """`returns[i]` is the mean of the episodes that ended by `env_steps[i]`, or NaN if none did."""

    state: TrainState
    env_steps: jax.Array
    returns: jax.Array


def train(
    rounds: Rounds, agent: Agent, key: jax.Array, steps: int, points: int, metrics: list[str]
) -> Trained:
    """Under `vmap`, all members go on until the last has taken `steps` steps."""
    unroll_small_draws()  # the caller compiles this, so `compile_here` never sees it
    run = rounds.init(agent, key)
    totals = zero_totals(metrics)

    def unfinished(loop: Any) -> jax.Array:
        return _in_any_member(~loop[0].learner.train.steps.reached(Counter.of(steps)))

    def one_round(loop: Any) -> Any:
        run, curve = loop
        point = (run.learner.train.steps.as_float() * (points / steps)).astype(jnp.int32)
        run, _, tallies = rounds.round(agent, run, totals)
        ended = jnp.stack([jnp.where(tallies.over, tallies.score, 0.0).sum(), tallies.over.sum()])
        return run, curve.at[point].add(ended, mode="drop")

    run, curve = jax.lax.while_loop(unfinished, one_round, (run, jnp.zeros((points, 2))))
    env_steps = jnp.linspace(steps / points, float(steps), points)
    return Trained(run.learner.train, env_steps, curve[:, 0] / curve[:, 1])


@jax.custom_batching.custom_vmap
def _in_any_member(condition: jax.Array) -> jax.Array:
    """A loop whose condition differs between members would copy all of replay on every turn."""
    return condition


@_in_any_member.def_vmap
def _over_members(_size: int, _batched: Any, condition: jax.Array) -> tuple[jax.Array, bool]:
    return _in_any_member(condition.any()), False
