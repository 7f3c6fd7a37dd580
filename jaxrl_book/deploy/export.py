"""A greedy policy as one `jax.export` program, from the environment's observations to its actions.

    action         = program.call(obs)
    action, memory = program.call(obs, reward, first, memory)     if the agent remembers

An action mask that is not part of `obs` comes last.

It is traced for one row and mapped over the rest, so no agent has to cope with a symbolic size.
"""

import dataclasses
from typing import Any

import jax
from jax.extend import mlir

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend import platform
from jaxrl_book.core.state import Policy
from jaxrl_book.deploy.single_step import SingleStep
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
    step = SingleStep(agent, policy, codec)

    def batch_of(shape: Any, dtype: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((rows, *shape), jax.dtypes.canonicalize_dtype(dtype))

    def act(obs: Any, *rest: Any) -> Any:
        return step(policy, obs, *rest)[:2]

    def act_afresh(obs: Any, mask: Any = None) -> Any:
        return step(policy, obs, action_mask=mask).action

    inputs = [nest(codec.observation, lambda space: batch_of(space["shape"], space["dtype"]))]
    if remembers := any(step.history):
        memory = batch_of([step.memory_size], "float32")
        inputs += [batch_of((), "float32"), batch_of((), "bool"), memory]
    if step.mask_size:
        inputs.append(batch_of([step.mask_size], "bool"))
    function: Any = act if remembers else act_afresh
    with platform.assuming("gpu"):  # plain products and convolutions, which every platform has
        exported = jax.export.export(jax.jit(jax.vmap(function)), platforms=PLATFORMS)(*inputs)
    portable = mlir.serialize_portable_artifact(exported.mlir_module(), STABLEHLO_VERSION, True)
    return dataclasses.replace(exported, mlir_module_serialized=portable)


def _require_exportable(space: Description, role: str) -> None:
    for path, leaf in leaves_of(space):
        choices = zip(leaf.get("start", ()), leaf.get("sizes", ()), strict=True)
        if any(start < -(2**31) or start + size > 2**31 for start, size in choices):
            raise InputError(f"an export counts in 32 bits, too few for the {name_of(path, role)}")
