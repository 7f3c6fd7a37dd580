"""A greedy policy as an ONNX graph. The first axis of each input and output is the batch.

inputs    obs, or obs.KEY for each entry; and where needed reward, first, memory and action_mask
outputs   action, or action.KEY for each entry; and next_memory if there is a memory

Observations and actions have the types of the environment's spaces.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import ShapeDtypeStruct
from jax.extend import core

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.spec import Continuous
from jaxrl_book.core.state import Policy
from jaxrl_book.deploy.onnx import elementwise, indexing, products, reductions, shapes
from jaxrl_book.deploy.onnx.graph import Graph, Tensor, Value, live_equations, storage_type, trace
from jaxrl_book.deploy.single_step import SingleStep
from jaxrl_book.envs.nesting import Description, leaves_of, nest, split
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError

RULES = elementwise.RULES | shapes.RULES | indexing.RULES | reductions.RULES | products.RULES


def named_leaves(space: Description, role: str) -> dict[str, Description]:
    """Each array of the space, by its name in the file."""
    named: dict[str, Description] = {}
    for path, leaf in leaves_of(space):
        if (name := ".".join([role, *map(str, path)])) in named:
            raise InputError(f"two entries of the space would both be called {name}; rename one")
        named[name] = leaf
    return named


def nested_as(space: Description, arrays: list[Any]) -> Any:
    remaining = iter(arrays)
    return nest(space, lambda _: next(remaining))


class OnnxPolicy:
    """`model` is what the file holds.

    Choosing and clipping hide most errors in a network. So `probe`, of the same nodes, gives the
    values behind an action: each argmax's operand and result, unclipped actions, and the memory.
    """

    def __init__(self, agent: Agent, policy: Policy, codec: Codec) -> None:
        self._policy, observation, action = policy, codec.observation, codec.action
        inner = dataclasses.replace(codec, observation=_inner(observation), action=_inner(action))
        step = SingleStep(agent, policy, inner)
        self._inputs = named_leaves(observation, "obs") | _other_inputs(step)

        def act(policy: Policy, inputs: list[Any]) -> list[Any]:
            given = dict(zip(self._inputs, inputs, strict=True))
            entries = [given.pop(name) for name in named_leaves(observation, "obs")]
            chosen, memory, raw = step(policy, nested_as(observation, entries), **given)
            reals = [raw] if isinstance(policy.spec.action, Continuous) else []
            return [*split(action, chosen), *reals, memory]

        graph = Graph(RULES)
        inputs = [_enter(graph, name, leaf) for name, leaf in self._inputs.items()]
        leaves = named_leaves(action, "action")
        self._program = _with_choices(trace(act, policy, inputs)[0], len(leaves))
        results = graph.run(self._program, jax.tree.leaves((policy, inputs)))

        pairs = zip(leaves.items(), results, strict=False)
        outputs = {name: _leave(graph, x, leaf) for (name, leaf), x in pairs}
        self._hidden = slice(len(leaves), None)
        hidden = [_leave(graph, x, _array(x.shape, x.dtype)) for x in results[self._hidden]]
        self.model = graph.model(
            outputs | ({"next_memory": hidden[-1]} if step.memory_size else {})
        )
        self.probe: onnx.ModelProto = graph.model({f"_{i}": x for i, x in enumerate(hidden)})

    def probe_in_jax(self, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        """What `probe` should give."""
        inputs = [
            (feed[name] - _start(leaf)).astype(_inner(leaf)["dtype"])
            for name, leaf in self._inputs.items()
        ]
        rows = [None] * len(weights := jax.tree.leaves(self._policy)) + [0] * len(inputs)
        found = jax.jit(jax.vmap(core.jaxpr_as_fun(self._program), rows))(*weights, *inputs)
        return [np.asarray(x, storage_type(x.dtype)) for x in found[self._hidden]]

    @property
    def uses_16_bits(self) -> bool:
        """Whether the agent multiplies in 16 bits. The file does so in 32."""
        factors: Any = (
            x.aval
            for eqn in live_equations(self._program.jaxpr)
            if eqn.primitive.name in (*products.RULES, "mul")
            for x in eqn.invars
        )
        return any(x.dtype in (jnp.bfloat16, jnp.float16) for x in factors)


def _array(shape: Any, dtype: Any) -> Description:
    return {"shape": list(shape), "dtype": storage_type(np.dtype(dtype)).name}


def _other_inputs(step: SingleStep) -> dict[str, Description]:
    inputs = {}
    if step.history.reward:
        inputs["reward"] = _array((), "float32")
    if step.history.first or step.memory_size:
        inputs["first"] = _array((), "bool")
    if step.memory_size:
        inputs["memory"] = _array([step.memory_size], "float32")
    if step.mask_size:
        inputs["action_mask"] = _array([step.mask_size], "bool")
    return inputs


def _inner(space: Description) -> Description:
    """The space as the traced program has it. JAX counts in 32 bits, and a space may need 64.

    So there choices start at 0, and other numbers are floats.
    """
    if "items" in space:
        return space | {"items": [[key, _inner(item)] for key, item in space["items"]]}
    if "start" in space:
        return space | {"start": [0] * len(space["start"]), "dtype": "int32"}
    return space if space["dtype"] in ("uint8", "bool") else space | {"dtype": "float32"}


def _start(leaf: Description) -> Any:
    return np.reshape(leaf["start"], leaf["shape"]) if "start" in leaf else np.int8(0)


def _enter(graph: Graph, name: str, leaf: Description) -> Tensor:
    """A new input of the file, as the traced program takes it."""
    shape, dtype, inner = tuple(leaf["shape"]), leaf["dtype"], np.dtype(_inner(leaf)["dtype"])
    graph.input(name, ShapeDtypeStruct(shape, np.dtype(dtype)))
    if np.any(start := _start(leaf)):
        name = graph.node("Sub", graph.cast(name, dtype, np.int64), graph.constant(start))
        dtype = np.int64
    return Tensor(graph.cast(name, dtype, inner), shape, shape, inner)


def _leave(graph: Graph, x: Value, leaf: Description) -> tuple[str, ShapeDtypeStruct]:
    """A result of the traced program, as an output of the file."""
    name, dtype = graph.read_rows(x, x.shape), storage_type(x.dtype)
    if dtype.kind == "f" and np.dtype(leaf["dtype"]).kind != "f":
        name = graph.node("Round", name)
    if np.any(start := _start(leaf)):
        name = graph.node("Add", graph.cast(name, dtype, np.int64), graph.constant(start))
        dtype = np.dtype(np.int64)
    return graph.cast(name, dtype, leaf["dtype"]), ShapeDtypeStruct(
        x.shape, np.dtype(leaf["dtype"])
    )


def _with_choices(program: core.ClosedJaxpr, place: int) -> core.ClosedJaxpr:
    """With more results at `place`: the operand and the result of each argmax or argmin."""
    choices = (x for x in live_equations(program.jaxpr) if x.primitive.name in ("argmax", "argmin"))
    outvars = list(program.jaxpr.outvars)
    outvars[place:place] = [x for eqn in choices for x in (*eqn.invars, *eqn.outvars)]
    return core.ClosedJaxpr(program.jaxpr.replace(outvars=outvars), program.consts)
