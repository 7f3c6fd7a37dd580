"""A greedy policy as one `jax.export` program, from the environment's observations to its actions.

    action         = program.call(obs)
    action, memory = program.call(obs, reward, first, memory)     if the agent remembers

An action mask that is not part of `obs` comes last.

It is traced for one row and mapped over the rest, so no agent has to cope with a symbolic size.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import mlir
from jax.flatten_util import ravel_pytree

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend import platform
from jaxrl_book.core.state import Policy
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.deploy.actor import history_read
from jaxrl_book.envs.infos import MASK
from jaxrl_book.envs.nesting import Description, leaves_of, name_of, nest
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError

PLATFORMS = ("cpu", "cuda", "tpu")
# What jax 0.10.2 writes. A later JAX would write a StableHLO that is too new for it to read.
STABLEHLO_VERSION = "1.15.0"


def export_policy(agent: Agent, policy: Policy, codec: Codec) -> jax.export.Exported:
    _require_exportable(codec.observation, "observation")
    _require_exportable(codec.action, "action")
    (rows,) = jax.export.symbolic_shape("batch")
    start, _ = ravel_pytree(fresh := agent.initial_carry(policy.spec, 1))

    def batch_of(shape: Any, dtype: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((rows, *shape), jax.dtypes.canonicalize_dtype(dtype))

    def act(
        obs: Any, reward: Any, first: Any, memory: jax.Array, mask: Any = None
    ) -> tuple[Any, jax.Array]:
        obs, reward, first, mask = jax.tree.map(
            lambda x: jnp.asarray(x)[None], (obs, reward, first, mask)
        )
        mask = codec.encode_mask(obs[MASK], jnp) if codec.masks == "observation" else mask
        timestep = TimeStep.start(codec.encode(obs, jnp), mask).replace(reward=reward, first=first)
        carry = ravel_pytree(fresh)[1](jnp.where(first, start, memory).astype(start.dtype))
        action, carry, _ = agent.act(policy, carry, timestep, jax.random.PRNGKey(0), greedy=True)
        action = jax.tree.map(lambda x: x[0], codec.decode(action, jnp))
        return action, ravel_pytree(carry)[0].astype(jnp.float32)

    def act_afresh(obs: Any, mask: Any = None) -> Any:
        return act(obs, 0.0, True, start, mask)[0]

    obs = nest(codec.observation, lambda space: batch_of(space["shape"], space["dtype"]))
    past = batch_of((), "float32"), batch_of((), "bool"), batch_of(start.shape, "float32")
    inputs: tuple[Any, ...] = (obs,)
    with platform.assuming("gpu"):  # plain products and convolutions, which every platform has
        if remembers := history_read(agent, policy):
            inputs += past
        if codec.masks in ("info", "method"):
            inputs += (batch_of([sum(policy.spec.discrete().factors)], "bool"),)
        function: Any = act if remembers else act_afresh
        exported = jax.export.export(jax.jit(jax.vmap(function)), platforms=PLATFORMS)(*inputs)
    portable = mlir.serialize_portable_artifact(exported.mlir_module(), STABLEHLO_VERSION, True)
    return dataclasses.replace(exported, mlir_module_serialized=portable)


def _require_exportable(space: Description, role: str) -> None:
    for path, leaf in leaves_of(space):
        choices = zip(leaf.get("start", ()), leaf.get("sizes", ()), strict=True)
        if any(start < -(2**31) or start + size > 2**31 for start, size in choices):
            raise InputError(f"an export counts in 32 bits, too few for the {name_of(path, role)}")
