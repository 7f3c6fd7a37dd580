"""Rules for the primitives that work on each element by itself."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_book.deploy.onnx.graph import (
    Graph,
    Rule,
    Shape,
    Tensor,
    Value,
    arithmetic_type,
    rewritten,
    squeezed,
    storage_type,
)

# ONNX spells these as JAX does, but for a capital.
_NAMESAKES = (
    "abs acos acosh add asin asinh atan atanh ceil cos cosh div erf exp floor log min neg pow "
    "sign sin sinh sqrt sub tan tanh"
)
_COMPARISONS = {
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}


def _stored(out: Any) -> Shape:
    """A row's single number is kept as [batch, 1], which is ready to broadcast."""
    return squeezed(out.shape) or (1,)


def _operand(graph: Graph, out: Any, x: Value, dtype: Any) -> str:
    """Without the axes where the result has length 1. Any others of length 1 broadcast."""
    pairs = zip(x.shape or (1,) * len(out.shape), out.shape, strict=True)
    return graph.read(x, [size for size, whole in pairs if whole != 1] or [1], dtype)


def _arithmetic(op: str, graph: Graph, out: Any, *operands: Value, **_: Any) -> Tensor:
    dtype = arithmetic_type(out.dtype)
    attributes = {"fmod": 1} if op == "Mod" else {}  # the dividend's sign, as in JAX
    name = graph.node(op, *(_operand(graph, out, x, dtype) for x in operands), **attributes)
    return graph.result(name, _stored(out), out, dtype)


def _comparison(op: str, graph: Graph, out: Any, x: Value, y: Value) -> Tensor:
    dtype = arithmetic_type(x.dtype)
    name = graph.node(op, _operand(graph, out, x, dtype), _operand(graph, out, y, dtype))
    return graph.result(name, _stored(out), out, bool)


def _logic(op: str, graph: Graph, out: Any, *operands: Value) -> Tensor:
    if out.dtype != bool:
        return _arithmetic(f"Bitwise{op}", graph, out, *operands)
    name = graph.node(op, *(_operand(graph, out, x, bool) for x in operands))
    return graph.result(name, _stored(out), out, bool)


def _max(graph: Graph, out: Any, x: Value, y: Value) -> Tensor:
    """Runtimes fuse a Relu with the product before it."""
    is_zero = not isinstance(y, Tensor) and np.all(np.asarray(y) == 0)
    if is_zero and x.shape == out.shape and storage_type(out.dtype).kind == "f":
        return _arithmetic("Relu", graph, out, x)
    return _arithmetic("Max", graph, out, x, y)


def _mul(graph: Graph, out: Any, x: Value, y: Value, **_: Any) -> Tensor:
    is_one = not isinstance(y, Tensor) and np.all(np.asarray(y) == 1)
    if is_one and (x.shape, x.dtype) == (out.shape, out.dtype):
        return x
    return _arithmetic("Mul", graph, out, x, y)


def _select_n(graph: Graph, out: Any, which: Value, *cases: Value) -> Value:
    if which.dtype != bool:
        return graph.call(_select_by_index, which, *cases)
    dtype = arithmetic_type(out.dtype)
    if_false, if_true = (_operand(graph, out, x, dtype) for x in cases)
    name = graph.node("Where", _operand(graph, out, which, bool), if_true, if_false)
    return graph.result(name, _stored(out), out, dtype)


def _select_by_index(which: Array, chosen: Array, *others: Array) -> Array:
    for index, case in enumerate(others, 1):
        chosen = lax.select(which >= index, case, chosen)
    return chosen


def _cond(graph: Graph, out: Any, which: Value, *operands: Value, branches: Any, **_: Any) -> Any:
    """Rows may take different branches, so all are computed, as under `vmap`."""
    if not isinstance(which, Tensor):
        return graph.run(branches[int(which)], operands)
    results = zip(*(graph.run(branch, operands) for branch in branches), strict=True)
    return [graph.call(_select_by_index, which, *cases) for cases in results]


def _convert(graph: Graph, out: Any, x: Tensor, **_: Any) -> Tensor:
    return graph.result(x.name, x.stored, out, storage_type(x.dtype))


def _round(graph: Graph, out: Any, x: Tensor, *, rounding_method: Any) -> Value:
    if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN:
        return _arithmetic("Round", graph, out, x)
    return graph.call(lambda x: jnp.sign(x) * jnp.floor(jnp.abs(x) + 0.5), x)


def _integer_pow(x: Array, *, y: int) -> Array:
    power = functools.reduce(jnp.multiply, [x] * abs(y)) if y else jnp.ones_like(x)
    return 1 / power if y < 0 else power


def _log1p(x: Array, **_: Any) -> Array:
    """Where `1 + x` would lose the digits of `x`, the series is exact."""
    return jnp.where(jnp.abs(x) < 0.01, x * (1 - x * (1 / 2 - x / 3)), jnp.log(1 + x))


def _atan2(y: Array, x: Array) -> Array:
    half_turn = jnp.where(y < 0, -np.pi, np.pi)
    angle = jnp.arctan(y / jnp.where(x == 0, 1, x)) + jnp.where(x < 0, half_turn, 0)
    return jnp.where(x == 0, jnp.sign(y) * np.pi / 2, angle).astype(x.dtype)


def _unchanged(graph: Graph, out: Any, *operands: Value, **_: Any) -> Any:
    return operands


RULES: dict[str, Rule] = {
    **{name: functools.partial(_arithmetic, name.capitalize()) for name in _NAMESAKES.split()},
    **{name: functools.partial(_comparison, op) for name, op in _COMPARISONS.items()},
    **{name: functools.partial(_logic, name.capitalize()) for name in ("and", "or", "xor", "not")},
    **dict.fromkeys(("copy", "device_put", "name", "optimization_barrier"), _unchanged),
    "stop_gradient": _unchanged,
    "add_any": functools.partial(_arithmetic, "Add"),
    "logistic": functools.partial(_arithmetic, "Sigmoid"),
    "rem": functools.partial(_arithmetic, "Mod"),
    "max": _max,
    "mul": _mul,
    "select_n": _select_n,
    "cond": _cond,
    "convert_element_type": _convert,
    "round": _round,
    "atan2": rewritten(_atan2),
    "cbrt": rewritten(lambda x, **_: jnp.sign(x) * jnp.abs(x) ** (1 / 3)),
    "clamp": rewritten(lambda low, x, high: jnp.clip(x, low, high)),
    "erfc": rewritten(lambda x: 1 - lax.erf(x)),
    "exp2": rewritten(lambda x, **_: 2**x),
    "expm1": rewritten(lambda x, **_: jnp.tanh(x / 2) * (jnp.exp(x) + 1)),
    "integer_pow": rewritten(_integer_pow),
    "is_finite": rewritten(lambda x: jnp.abs(x) < np.inf),
    "log1p": rewritten(_log1p),
    "ne": rewritten(lambda x, y: ~(x == y)),
    "rsqrt": rewritten(lambda x, **_: 1 / jnp.sqrt(x)),
    "square": rewritten(lambda x: x * x),
}
