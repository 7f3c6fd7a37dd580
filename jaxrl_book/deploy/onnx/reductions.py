"""Rules for the primitives that work along axes: sums, maxima, pooling and sorting."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_book.deploy.onnx.graph import (
    Graph,
    Rule,
    Tensor,
    Untranslatable,
    Value,
    arithmetic_type,
    rewritten,
    squeezed,
)
from jaxrl_book.deploy.onnx.shapes import around

_REDUCTIONS = {"sum": "Sum", "prod": "Prod", "max": "Max", "min": "Min", "or": "Max", "and": "Min"}
_CUMULATIVE = {
    "cumprod": jnp.multiply,
    "cummax": jnp.maximum,
    "cummin": jnp.minimum,
    "cumlogsumexp": jnp.logaddexp,
}


def _reduce(kind: str, graph: Graph, out: Any, x: Tensor, *, axes: Any, **_: Any) -> Tensor:
    if kind in ("and", "or") and x.dtype != bool:
        raise Untranslatable("of integers")
    if not (long := [axis for axis in axes if x.shape[axis] != 1]):
        return x.reshape(out.shape)
    dtype = arithmetic_type(x.dtype)
    source, places = graph.read(x, squeezed(x.shape), dtype), graph.constant(around(x, long)[1])
    is_single = out.size == 1  # which elementwise rules keep as [batch, 1]
    name = graph.node(f"Reduce{_REDUCTIONS[kind]}", source, places, keepdims=int(is_single))
    return graph.result(name, [1] * len(long) if is_single else squeezed(out.shape), out, dtype)


def _along(graph: Graph, x: Value, axis: int) -> tuple[str, list[int], int]:
    """The name of `x` for arithmetic along one axis, its shape then, and that axis in ONNX."""
    kept, (place,) = around(x, [axis])
    shape = [x.shape[a] for a in kept]
    return graph.read_rows(x, shape, arithmetic_type(x.dtype)), shape, place


def _arg(op: str, graph: Graph, out: Any, x: Tensor, *, axes: Any, **_: Any) -> Tensor:
    """Of equals, both JAX and ONNX take the first."""
    source, _shape, axis = _along(graph, x, axes[0])
    name = graph.node(op, source, axis=axis, keepdims=0)
    return graph.result(name, squeezed(out.shape), out, np.int64)


def _cumsum(graph: Graph, out: Any, x: Tensor, *, axis: int, reverse: bool) -> Tensor:
    source, shape, place = _along(graph, x, axis)
    name = graph.node("CumSum", source, graph.constant(place), reverse=int(reverse))
    return graph.result(name, shape, out, arithmetic_type(x.dtype))


def _top_k(graph: Graph, out: Any, x: Tensor, *, k: int, axis: int, **_: Any) -> list[Tensor]:
    source, shape, place = _along(graph, x, axis)
    values, order = graph.node("TopK", source, graph.constant([k]), outputs=2, axis=place)
    shape[place - 1] = k
    return [
        graph.result(values, shape, out, arithmetic_type(x.dtype)),
        graph.result(order, shape, out.update(dtype=np.dtype(np.int32)), np.int64),
    ]


def _sort(graph: Graph, out: Any, *operands: Value, dimension: int, num_keys: int, **_: Any) -> Any:
    if num_keys != 1:
        raise Untranslatable("by several keys")
    keys, shape, axis = _along(graph, operands[0], dimension)
    length = graph.constant([out.shape[dimension]])
    order = graph.node("TopK", keys, length, outputs=2, axis=axis, largest=0)[1]
    return [
        graph.result(
            graph.node("GatherElements", graph.read_rows(x, shape), order, axis=axis), shape, x
        )
        for x in operands
    ]


def _pool(
    combine: Any,
    x: Array,
    *,
    window_dimensions: Any,
    window_strides: Any,
    padding: Any,
    base_dilation: Any,
    window_dilation: Any,
) -> Array:
    """One axis at a time, as shifted slices. ONNX's own pooling covers only some windows."""
    is_float = jnp.issubdtype(x.dtype, jnp.floating)
    least, most = (-np.inf, np.inf) if is_float else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    neutral = 0 if combine is jnp.add else least if combine is jnp.maximum else most
    edges = [(*sides, gap - 1) for sides, gap in zip(padding, base_dilation, strict=True)]
    x = lax.pad(x, jnp.array(neutral, x.dtype), edges)
    windows = zip(window_dimensions, window_strides, window_dilation, strict=True)
    for axis, (size, stride, step) in enumerate(windows):
        length = x.shape[axis] - (size - 1) * step
        slices = [
            lax.slice_in_dim(x, i * step, i * step + length, stride, axis) for i in range(size)
        ]
        x = functools.reduce(combine, slices)
    return x


RULES: dict[str, Rule] = {
    **{f"reduce_{kind}": functools.partial(_reduce, kind) for kind in _REDUCTIONS},
    **{
        name: rewritten(functools.partial(lax.associative_scan, combine))
        for name, combine in _CUMULATIVE.items()
    },
    "argmax": functools.partial(_arg, "ArgMax"),
    "argmin": functools.partial(_arg, "ArgMin"),
    "cumsum": _cumsum,
    "reduce_window_max": rewritten(functools.partial(_pool, jnp.maximum)),
    "reduce_window_min": rewritten(functools.partial(_pool, jnp.minimum)),
    "reduce_window_sum": rewritten(functools.partial(_pool, jnp.add)),
    "sort": _sort,
    "top_k": _top_k,
}
