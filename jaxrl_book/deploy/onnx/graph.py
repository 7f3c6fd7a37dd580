"""Translate a traced JAX program into ONNX nodes, by a rule for each primitive.

The program is traced for one row, so every shape in it is known. In ONNX, whatever depends on the
inputs has one more axis in front, for the batch. The rest is computed here, once, as a constant.
"""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax.extend import core, source_info_util
from onnx import helper, numpy_helper

from jaxrl_book.backend import platform
from jaxrl_book.errors import InputError

OPSET, IR_VERSION, PRODUCER = 18, 8, "jaxrl_book"
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "composite")

Shape = tuple[int, ...]
# Takes the graph, the shape and type of the first result, the operands and the parameters.
Rule = Callable[..., Any]


class Untranslatable(Exception):
    """A rule does not cover this use of its primitive. The message says which use."""


@dataclasses.dataclass(frozen=True)
class Tensor:
    """An array of the program that depends on the inputs. In ONNX it is [batch, *stored].

    `shape` has as many elements as `stored`, so a reshape needs no node until a rule reads it.
    """

    name: str
    stored: Shape
    shape: Shape
    dtype: np.dtype

    def reshape(self, shape: Iterable[int]) -> "Tensor":
        return dataclasses.replace(self, shape=tuple(shape))


Value = Any  # a Tensor, or a constant array


def storage_type(dtype: Any) -> np.dtype:
    """Runtimes have few kernels for any float but float32."""
    return np.dtype(np.float32 if jnp.issubdtype(dtype, jnp.floating) else dtype)


def arithmetic_type(dtype: Any) -> np.dtype:
    """They also lack many for booleans, and for short or unsigned integers."""
    dtype = storage_type(dtype)
    return dtype if dtype.kind == "f" else np.dtype("i4" if np.can_cast(dtype, "i4") else "i8")


def squeezed(shape: Iterable[int]) -> Shape:
    return tuple(size for size in shape if size != 1)


def rewritten(function: Callable[..., Any]) -> Rule:
    """A rule that says in JAX, with simpler operations, what a primitive does."""

    def rule(graph: "Graph", out: Any, *operands: Value, **params: Any) -> Any:
        return graph.call(functools.partial(function, **params), *operands)

    return rule


def trace(function: Callable[..., Any], *args: Any) -> tuple[core.ClosedJaxpr, Any]:
    """The program, with loops unrolled and without the CPU's special forms; and its results."""
    leaves, structure = jax.tree.flatten(args)
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) if hasattr(x, "shape") else x for x in leaves]
    with platform.assuming("gpu"), jax.disable_jit():
        return jax.make_jaxpr(function, return_shape=True)(*jax.tree.unflatten(structure, shapes))


def live_equations(jaxpr: core.Jaxpr) -> list[core.JaxprEqn]:
    """Those that the results depend on. Unlike JAX's own pruning, this drops debug prints too."""
    needed, live = {x for x in jaxpr.outvars if isinstance(x, core.Var)}, []
    for eqn in reversed(jaxpr.eqns):
        if not needed.isdisjoint(eqn.outvars):
            needed.update(x for x in eqn.invars if isinstance(x, core.Var))
            live.append(eqn)
    return live[::-1]


class Graph:
    """Names that it makes up begin with an underscore, so none is an input's or an output's."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self._rules = rules
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: dict[str, onnx.NodeProto] = {}
        self._constants: dict[Any, onnx.TensorProto] = {}
        self._untranslated: dict[str, str] = {}

    # Walking a program.

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """What a JAX `function` gives for these values."""
        program, results = trace(function, *args)
        values = self.run(program, jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(results), values)

    def run(self, program: Any, args: Sequence[Value]) -> list[Value]:
        """The results of a jaxpr, closed or not."""
        jaxpr, consts = getattr(program, "jaxpr", program), getattr(program, "consts", ())
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *args], strict=True))

        def value_of(x: Any) -> Value:
            value = x.val if isinstance(x, core.Literal) else known[x]
            is_ready = isinstance(value, Tensor | jax.Array)
            return value if is_ready else np.asarray(value, x.aval.dtype)

        for eqn in live_equations(jaxpr):
            results = self._translate(eqn, [value_of(x) for x in eqn.invars])
            known.update(zip(eqn.outvars, jax.tree.leaves(results), strict=True))
        return [value_of(x) for x in jaxpr.outvars]

    def _translate(self, eqn: core.JaxprEqn, operands: list[Value]) -> Any:
        name = eqn.primitive.name
        outs: list[Any] = [x.aval for x in eqn.outvars]
        if name in _CALLS:
            (inner,) = (x for x in eqn.params.values() if hasattr(x, "eqns"))
            return self.run(inner, operands)
        if not any(isinstance(x, Tensor) for x in operands):
            return eqn.primitive.bind(*operands, **eqn.params)
        if not any(out.size for out in outs):
            return [np.zeros(out.shape, out.dtype) for out in outs]
        if any(isinstance(x, Tensor) and not x.name for x in operands) and name in self._rules:
            return [Tensor("", out.shape, out.shape, out.dtype) for out in outs]
        try:
            if name not in self._rules:
                raise Untranslatable
            if any(jnp.issubdtype(out.dtype, jnp.complexfloating) for out in outs):
                raise Untranslatable("of complex numbers")
            return self._rules[name](self, outs[0], *operands, **eqn.params)
        except Untranslatable as use:
            where = source_info_util.summarize(eqn.source_info)
            self._untranslated.setdefault(f"{name} {use}".strip(), where)
            # Go on with results that have no name, so that one error can list all that is missing.
            return [Tensor("", out.shape, out.shape, out.dtype) for out in outs]

    # For rules.

    def node(self, op: str, *inputs: str, outputs: int = 1, **attributes: Any) -> Any:
        """The name of its output, or a list if it has several. Equal nodes are made once."""
        if (key := repr((op, inputs, attributes))) not in self._nodes:
            names = [f"_{len(self._nodes)}_{op}_{index}" for index in range(outputs)]
            self._nodes[key] = helper.make_node(op, inputs, names, **attributes)
        names = list(self._nodes[key].output)
        return names if outputs > 1 else names[0]

    def constant(self, values: Any, dtype: Any = np.int64) -> str:
        x = np.asarray(values, dtype)
        if (key := (x.dtype, x.shape, hashlib.sha256(x.tobytes()).digest())) not in self._constants:
            self._constants[key] = numpy_helper.from_array(x, f"_constant_{len(self._constants)}")
        return self._constants[key].name

    def cast(self, name: str, source: Any, target: Any) -> str:
        if np.dtype(source) == np.dtype(target):
            return name
        return self.node("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(target)))

    def reshape(self, name: str, source: Shape, target: Shape) -> str:
        """The shapes leave out the first axis."""
        return (
            name if source == target else self.node("Reshape", name, self.constant([-1, *target]))
        )

    def read(self, x: Value, shape: Iterable[int], dtype: Any = None) -> str:
        """The name of `x` as [batch, *shape]; or if it is a constant, as just `shape`."""
        dtype = storage_type(x.dtype) if dtype is None else dtype
        if not isinstance(x, Tensor):
            return self.constant(np.asarray(x).reshape(tuple(shape)), dtype)
        return self.cast(self.reshape(x.name, x.stored, tuple(shape)), storage_type(x.dtype), dtype)

    def read_rows(self, x: Value, shape: Sequence[int], dtype: Any = None) -> str:
        """As `read`, for nodes that do not broadcast: even a constant has a row for each."""
        name = self.read(x, shape, dtype)
        if isinstance(x, Tensor):
            return name
        rows = self.node("Shape", self._inputs[0].name, end=1)
        whole = self.node("Concat", rows, self.constant(shape), axis=0) if shape else rows
        return self.node("Expand", name, whole)

    def result(self, name: str, stored: Iterable[int], out: Any, dtype: Any = None) -> Tensor:
        """A node's output, [batch, *stored] of `dtype`, with the shape and type of `out`."""
        stored = tuple(stored)
        assert math.prod(stored) == math.prod(out.shape), (name, stored, out)
        if dtype is not None:
            name = self.cast(name, dtype, storage_type(out.dtype))
        return Tensor(name, stored, tuple(out.shape), out.dtype)

    # The model.

    def input(self, name: str, like: Any) -> str:
        self._inputs.append(_batch_of(name, like))
        return name

    def model(self, outputs: Mapping[str, tuple[str, Any]]) -> onnx.ModelProto:
        """For each output's name, that of the node's output, and a row's shape and type."""
        if self._untranslated:
            found = "; ".join(f"{what} at {where}" for what, where in self._untranslated.items())
            raise InputError(
                f"the policy uses operations that have no translation to ONNX: {found}. Write them "
                f"another way, or export a jax.export program, under a name such as policy.bin"
            )
        nodes = [helper.make_node("Identity", [x], [name]) for name, (x, _) in outputs.items()]
        needed = {x for x, _ in outputs.values()}
        for node in reversed(self._nodes.values()):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            "policy",
            self._inputs,
            [_batch_of(name, like) for name, (_, like) in outputs.items()],
            [x for x in self._constants.values() if x.name in needed],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name=PRODUCER
        )


def _batch_of(name: str, like: Any) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(like.dtype))
    return helper.make_tensor_value_info(name, element, ["batch", *like.shape])
