"""Rules for reading and writing at indices, as embeddings and `x.at[i]` do.

JAX's gather has many forms that ONNX lacks. So each element's position in the flattened array is
worked out first, in JAX, and ONNX only has to read or write a vector.
"""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_book.deploy.onnx.graph import Graph, Rule, Shape, Tensor, Value, arithmetic_type

_Mode = lax.GatherScatterMode


def _positions(
    indices: Array, *, shape: Shape, numbers: lax.GatherDimensionNumbers, slice_sizes: Shape
) -> tuple[Array, Array]:
    """Where a gather reads each element, with its slices moved inside; and if they were inside."""
    every = jnp.arange(math.prod(shape), dtype=jnp.int32).reshape(shape)
    from_zero = lax.gather(every, jnp.zeros(indices.shape, jnp.int32), numbers, slice_sizes)
    axes, indices = numbers.start_index_map, indices.astype(jnp.int32)
    last = np.array([shape[axis] - slice_sizes[axis] for axis in axes], np.int32)
    strides = np.array([math.prod(shape[axis + 1 :]) for axis in axes], np.int32)
    clipped = jnp.clip(indices, 0, last)
    starts, inside = (clipped * strides).sum(-1), (clipped == indices).all(-1)
    starts, inside = (jnp.expand_dims(x, numbers.offset_dims) for x in (starts, inside))
    return from_zero + starts, inside


def _gather(
    graph: Graph,
    out: Any,
    x: Value,
    indices: Value,
    *,
    dimension_numbers: lax.GatherDimensionNumbers,
    slice_sizes: Shape,
    mode: _Mode,
    fill_value: Any,
    **_: Any,
) -> Value:
    form = {"shape": x.shape, "numbers": dimension_numbers, "slice_sizes": slice_sizes}
    positions, inside = graph.call(functools.partial(_positions, **form), indices)
    source, where = graph.read(x, [math.prod(x.shape)]), graph.read(positions, [out.size], np.int64)
    if isinstance(x, Tensor) and isinstance(positions, Tensor):
        name = graph.node("GatherElements", source, where, axis=1)
    else:
        name = graph.node("Gather", source, where, axis=-1)
    found = graph.result(name, [out.size], out)
    if mode != _Mode.FILL_OR_DROP:
        return found
    return graph.call(jnp.where, inside, found, np.asarray(fill_value, out.dtype))


def _scatter(
    reduction: str,
    graph: Graph,
    out: Any,
    x: Value,
    indices: Value,
    updates: Value,
    *,
    dimension_numbers: lax.ScatterDimensionNumbers,
    mode: _Mode,
    **_: Any,
) -> Value:
    """It writes where the matching gather would read. What is dropped goes to a spare element."""
    window, inserted, axes, *batching = map(tuple, dimension_numbers)
    numbers = lax.GatherDimensionNumbers(window, inserted, axes, *batching)
    sizes = (updates.shape[axis] for axis in window)
    slice_sizes = tuple(
        1 if a in (*inserted, *batching[0]) else next(sizes) for a in range(out.ndim)
    )

    def flattened(x: Array, indices: Array) -> tuple[Array, Array]:
        where, inside = _positions(indices, shape=x.shape, numbers=numbers, slice_sizes=slice_sizes)
        where = where if mode == _Mode.CLIP else jnp.where(inside, where, x.size)
        return jnp.pad(x.ravel(), (0, 1)), where

    padded, positions = graph.call(flattened, x, indices)
    count, dtype = [math.prod(updates.shape)], arithmetic_type(out.dtype)
    name = graph.node(
        "ScatterElements",
        graph.read_rows(padded, padded.shape, dtype),
        graph.read_rows(positions, count, np.int64),
        graph.read_rows(updates, count, dtype),
        axis=1,
        reduction=reduction,
    )
    written = graph.result(name, padded.shape, padded, dtype)
    return graph.call(lambda x: x[:-1].reshape(out.shape), written)


def _dynamic_slice(graph: Graph, out: Any, x: Value, *starts: Value, slice_sizes: Shape) -> Value:
    axes = tuple(range(out.ndim))
    numbers = lax.GatherDimensionNumbers(axes, (), axes)
    return graph.call(
        lambda x, starts: lax.gather(x, jnp.stack(starts), numbers, slice_sizes, mode="clip"),
        x,
        starts,
    )


def _dynamic_update_slice(graph: Graph, out: Any, x: Value, update: Value, *starts: Value) -> Value:
    axes = tuple(range(out.ndim))
    numbers = lax.ScatterDimensionNumbers(axes, (), axes)
    return graph.call(
        lambda x, update, starts: lax.scatter(x, jnp.stack(starts), update, numbers, mode="clip"),
        x,
        update,
        starts,
    )


RULES: dict[str, Rule] = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": functools.partial(_scatter, "none"),
    **{f"scatter-{how}": functools.partial(_scatter, how) for how in ("add", "mul", "min", "max")},
}
