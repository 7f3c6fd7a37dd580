"""Rules for matrix products and convolutions."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_book.deploy.onnx.graph import Graph, Rule, Tensor, Untranslatable, Value, arithmetic_type
from jaxrl_book.deploy.onnx.shapes import transposed


def _dot_general(
    graph: Graph, out: Any, x: Value, y: Value, *, dimension_numbers: Any, **_: Any
) -> Tensor:
    """As [stack, rows, inner] times [stack, inner, columns], which is JAX's order of results."""
    (x_inner, y_inner), (x_stack, y_stack) = dimension_numbers
    x_free = [axis for axis in range(len(x.shape)) if axis not in (*x_inner, *x_stack)]
    y_free = [axis for axis in range(len(y.shape)) if axis not in (*y_inner, *y_stack)]
    stack, rows, inner = (
        math.prod(x.shape[a] for a in axes) for axes in (x_stack, x_free, x_inner)
    )
    columns = math.prod(y.shape[axis] for axis in y_free)
    x = transposed(graph, x, [*x_stack, *x_free, *x_inner])
    y = transposed(graph, y, [*y_stack, *y_inner, *y_free])
    outer = [stack] if stack > 1 else []
    # A dense layer is then a product of two matrices, which runtimes fuse with its bias.
    is_dense = stack == rows == 1 and not isinstance(y, Tensor)
    leading, dtype = [] if is_dense else [*outer, rows], arithmetic_type(out.dtype)
    left = graph.read(x, [*leading, inner], dtype)
    right = graph.read(y, [*outer, inner, columns], dtype)
    return graph.result(graph.node("MatMul", left, right), [*leading, columns], out, dtype)


def _convolve(
    graph: Graph,
    out: Any,
    x: Value,
    kernel: Value,
    *,
    dimension_numbers: lax.ConvDimensionNumbers,
    window_strides: Any,
    padding: Any,
    lhs_dilation: Any,
    rhs_dilation: Any,
    feature_group_count: int,
    batch_group_count: int,
    **_: Any,
) -> Tensor:
    """ONNX has one layout: images, channels, and then space."""
    if isinstance(kernel, Tensor):
        raise Untranslatable("with a kernel that depends on the observation")
    if batch_group_count != 1:
        raise Untranslatable("with groups of images")
    x_order, kernel_order, out_order = dimension_numbers
    x, kernel = transposed(graph, x, x_order), transposed(graph, kernel, kernel_order)
    if np.min(padding) < 0 or max(lhs_dilation) > 1:
        x = graph.call(functools.partial(_spread, padding=padding, dilation=lhs_dilation), x)
        padding = np.zeros_like(padding)
    images, *each = shape = tuple(out.shape[axis] for axis in out_order)
    name = graph.node(
        "Conv",
        graph.read(x, x.shape[1:], np.float32),  # a row's images join the batch
        graph.read(kernel, kernel.shape, np.float32),
        strides=window_strides,
        pads=np.transpose(padding).ravel().tolist(),
        dilations=rhs_dilation,
        group=feature_group_count,
    )
    stored = tuple(each) if images == 1 else shape
    name = graph.reshape(name, tuple(each), stored)
    result = graph.result(name, stored, out.update(shape=shape), np.float32)
    return transposed(graph, result, np.argsort(out_order).tolist())


def _spread(x: Array, padding: Any, dilation: Any) -> Array:
    """The input of a transposed convolution, with its zeros written out."""
    edges = [(*sides, step - 1) for sides, step in zip(padding, dilation, strict=True)]
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), (0, 0, 0), *edges])


RULES: dict[str, Rule] = {"conv_general_dilated": _convolve, "dot_general": _dot_general}
