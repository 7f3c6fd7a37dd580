"""Refuse a setting that has no effect because the user's own agent never reads it."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.agents import BUILT_IN, Agent
from jaxrl_book.core.experience import Episodes, Rollouts
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.stream import Batch, TimeStep, Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.settings import fields_of

# Reading these elsewhere is not enough: noise that no loss sees is never learnt.
_FOR_LEARNING = {"noisy_layers"}


def check(agent: Agent, spec: Spec, chosen: Collection[str], streams: int = 8) -> None:
    """`chosen` names the settings that the user gave. `streams` is the width of a batch."""
    cls = type(agent)
    inherited = {
        name
        for base in cls.__mro__
        if base.__module__.startswith("jaxrl_book.")
        for name in vars(base).get("__dataclass_fields__", ())
    }
    suspects = [
        name
        for name, value in agent.in_effect().items()
        if name in chosen and name in inherited - {"horizon"}
        if value != fields_of(cls)[name].default
    ]
    if cls in BUILT_IN or not suspects:
        return
    acting, learning = fields_read(agent, spec, streams)
    for name in suspects:
        if name not in learning and (name in _FOR_LEARNING or name not in acting):
            advice = "Pass `forward` a key in the loss" if name in _FOR_LEARNING else "Use it there"
            raise InputError(
                f"{name} has no effect on {cls.__name__}, whose own code never reads it. {advice}, "
                f"or do not set it."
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
        length = 2 if isinstance(needs, Episodes) else needs.length
        length += isinstance(needs, Rollouts) and needs.overlap
        action, extras = rows((action, extras), length)
        trajectory = Trajectory(rows(timestep, length + 1), action, extras, carry)
        return watched.observe(state, trajectory), Batch.of(trajectory), key

    inputs = jax.eval_shape(start, jax.eval_shape(jax.random.PRNGKey, 0))
    acting = read.copy()
    read.clear()
    jax.eval_shape(lambda *inputs: watched.update(*inputs), *inputs)
    return acting, read
