"""Refuse a setting or an override that has no effect, because the user's agent never reads it."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.agents import Agent
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.stream import Batch, TimeStep, Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.settings import fields_of

# Reading these elsewhere is not enough: noise that no loss sees is never learnt.
_FOR_LEARNING = {"noisy_layers"}
# For a loss of the user's own to call. No chapter does, so overriding one alone changes nothing.
_HELPERS = ("n_step_transition", "read")


def check(agent: Agent, spec: Spec, chosen: Collection[str], streams: int = 8) -> None:
    """`chosen` names the settings that the user gave. `streams` is the width of a batch."""
    cls = type(agent)
    ours = [base for base in cls.__mro__ if base.__module__.startswith("jaxrl_book.agents.")]
    inherited = {name for base in ours for name in fields_of(base)} - {"horizon"}
    suspects = [
        name
        for name, value in agent.in_effect().items()
        if name in chosen and name in inherited and value != fields_of(cls)[name].default
    ]
    suspects += [name for name in _HELPERS if name in vars(cls) and hasattr(ours[0], name)]
    if cls in ours or not suspects:
        return
    acting, learning = fields_read(agent, spec, streams)
    for name in suspects:
        if name not in learning and (name in _FOR_LEARNING or name not in acting):
            advice = "Pass `forward` a key" if name in _FOR_LEARNING else "Use it"
            raise InputError(
                f"{name} has no effect on {cls.__name__}, which never reads it. {advice} in a "
                f"`loss` of your own, or leave it out."
            )


def fields_read(agent: Agent, spec: Spec, streams: int) -> tuple[set[str], set[str]]:
    """The attributes that tracing reads: to start, act and observe; and to update."""
    read: set[str] = set()

    class Watched(type(agent)):  # type: ignore[misc]
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return super().__getattribute__(name)

        def check(self, spec: Spec) -> None:
            """Checking a setting is not using it."""

    watched: Any = object.__new__(Watched)
    vars(watched).update(vars(agent))

    def rows(tree: Any, count: int) -> Any:
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (count, *x.shape)), tree)

    def start(key: jax.Array) -> Any:
        needs, state = watched.experience, watched.init(key, spec)
        carry, timestep = watched.initial_carry(spec, streams), TimeStep.blank(spec, streams)
        action, _, extras = watched.act(state.policy, carry, timestep, key)
        length, _ = needs.batch_shape(streams, spec.time_limit)
        action, extras = rows((action, extras), length)
        trajectory = Trajectory(rows(timestep, length + 1), action, extras, carry)
        return watched.observe(state, trajectory), Batch.of(trajectory), key

    inputs = jax.eval_shape(start, jax.eval_shape(jax.random.PRNGKey, 0))
    acting = read.copy()
    read.clear()
    jax.eval_shape(lambda *inputs: watched.update(*inputs), *inputs)
    return acting, read
