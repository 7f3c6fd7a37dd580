"""Rules for the primitives that move elements about, to places that are known in advance."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_book.deploy.onnx.graph import (
    Graph,
    Rule,
    Tensor,
    Value,
    arithmetic_type,
    rewritten,
    squeezed,
)


def transposed(graph: Graph, x: Value, order: Sequence[int]) -> Value:
    """Axes of length 1 move for nothing."""
    if not isinstance(x, Tensor):
        return np.transpose(x, order)
    shape, long = tuple(x.shape[axis] for axis in order), [a for a in order if x.shape[a] != 1]
    if long == sorted(long):
        return x.reshape(shape)
    perm = [0, *(1 + sorted(long).index(axis) for axis in long)]
    name = graph.node("Transpose", graph.read(x, squeezed(x.shape)), perm=perm)
    return Tensor(name, squeezed(shape), shape, x.dtype)


def around(x: Value, axes: Sequence[int]) -> tuple[list[int], list[int]]:
    """Which axes of `x` are long or among `axes`; and with only those, where `axes` lie in ONNX.

    Most tensors are stored without axes of length 1, so reading them that way needs no node.
    """
    kept = [axis for axis, size in enumerate(x.shape) if size != 1 or axis in axes]
    return kept, [1 + kept.index(axis) for axis in axes]


def _reshape(graph: Graph, out: Any, x: Tensor, *, dimensions: Any, **_: Any) -> Tensor:
    return (x if dimensions is None else transposed(graph, x, dimensions)).reshape(out.shape)


def _broadcast(graph: Graph, out: Any, x: Tensor, *, broadcast_dimensions: Any, **_: Any) -> Tensor:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    before = tuple(sizes.get(axis, 1) for axis, size in enumerate(out.shape) if size != 1)
    if before == (after := squeezed(out.shape)):
        return x.reshape(out.shape)
    name = graph.node("Expand", graph.read(x, before), graph.constant([1, *after]))
    return graph.result(name, after, out)


def _concatenate(graph: Graph, out: Any, *operands: Value, dimension: int) -> Value:
    pieces = [x for x in operands if x.shape[dimension]]
    if len(pieces) == 1:
        return pieces[0]
    kept, (axis,) = around(out, [dimension])
    names = [graph.read_rows(x, [x.shape[a] for a in kept]) for x in pieces]
    return graph.result(graph.node("Concat", *names, axis=axis), [out.shape[a] for a in kept], out)


def _sliced(graph: Graph, out: Any, x: Tensor, slices: dict[int, tuple[int, int, int]]) -> Tensor:
    """For some axes, a start, an end and a step."""
    slices = {axis: each for axis, each in slices.items() if x.shape[axis] != 1}
    if not slices:
        return x
    kept, axes = around(x, list(slices))
    starts, ends, steps = zip(*slices.values(), strict=True)
    source = graph.read(x, [x.shape[a] for a in kept])
    name = graph.node("Slice", source, *map(graph.constant, (starts, ends, axes, steps)))
    return graph.result(name, [out.shape[a] for a in kept], out)


def _slice(
    graph: Graph, out: Any, x: Tensor, *, start_indices: Any, limit_indices: Any, strides: Any
) -> Tensor:
    slices = zip(start_indices, limit_indices, strides or [1] * len(x.shape), strict=True)
    cut = {axis: each for axis, each in enumerate(slices) if x.shape[axis] != out.shape[axis]}
    return _sliced(graph, out, x, cut)


def _reverse(graph: Graph, out: Any, x: Tensor, *, dimensions: Any) -> Tensor:
    return _sliced(graph, out, x, {axis: (-1, -x.shape[axis] - 1, -1) for axis in dimensions})


def _pad(graph: Graph, out: Any, x: Value, value: Value, *, padding_config: Any) -> Value:
    is_plain = all(low >= 0 and high >= 0 and not gap for low, high, gap in padding_config)
    if not is_plain or isinstance(value, Tensor):
        return graph.call(lambda x, value: _pad_by_joining(x, value, padding_config), x, value)
    if x.shape == out.shape:
        return x
    kept, dtype = around(out, ())[0], arithmetic_type(out.dtype)
    pads = [[0, *(padding_config[axis][side] for axis in kept)] for side in (0, 1)]
    source = graph.read(x, [x.shape[a] for a in kept], dtype)
    name = graph.node("Pad", source, graph.constant(np.ravel(pads)), graph.read(value, (), dtype))
    return graph.result(name, [out.shape[a] for a in kept], out, dtype)


def _pad_by_joining(x: Array, value: Array, padding_config: Any) -> Array:
    """ONNX's Pad has one value for the whole batch, and puts nothing between elements."""
    for axis, (low, high, gap) in enumerate(padding_config):
        x = jnp.moveaxis(x, axis, 0)
        if gap:
            spaced = jnp.stack([x, *[jnp.broadcast_to(value, x.shape)] * gap], 1)
            x = spaced.reshape(-1, *x.shape[1:])[:-gap]
        before, after = (jnp.broadcast_to(value, (max(n, 0), *x.shape[1:])) for n in (low, high))
        x = jnp.concatenate([before, x, after])
        x = jnp.moveaxis(x[max(-low, 0) : len(x) - max(-high, 0)], 0, axis)
    return x


def _split(x: Array, *, sizes: Sequence[int], axis: int) -> list[Array]:
    pieces = zip(sizes, np.cumsum(sizes).tolist(), strict=True)
    return [lax.slice_in_dim(x, end - int(size), end, axis=axis) for size, end in pieces]


def _stack(*operands: Array, axis: int) -> Array:
    return lax.concatenate([jnp.expand_dims(x, axis) for x in operands], axis)


def _unstack(x: Array, *, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, index, axis, keepdims=False) for index in range(x.shape[axis])]


def _tile(x: Array, *, reps: Sequence[int]) -> Array:
    for axis, count in enumerate(reps):
        x = lax.concatenate([x] * count, axis)
    return x


RULES: dict[str, Rule] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "pad": _pad,
    "reshape": _reshape,
    "rev": _reverse,
    "slice": _slice,
    "squeeze": lambda graph, out, x, **_: x.reshape(out.shape),
    "transpose": lambda graph, out, x, permutation: transposed(graph, x, permutation),
    "split": rewritten(_split),
    "stack": rewritten(_stack),
    "tile": rewritten(_tile),
    "unstack": rewritten(_unstack),
}
