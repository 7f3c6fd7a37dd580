"""Unpadded NHWC convolution, with the project's only CPU-specific lowering.

On CPU, XLA multiplies matrices much faster than it convolves, and its convolution gradients fall
onto a far slower path inside `scan` and under `vmap`. So there we gather patches and multiply.
The maths and the parameters are the same either way, which keeps checkpoints portable.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """`x` is [N, H, W, C] of any dtype, and `kernel` is [k, k, C, features]."""
    lowering = by_matrix_product if jax.default_backend() == "cpu" else native
    return lowering(x, kernel, stride)


def native(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    layouts = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x.astype(kernel.dtype), kernel, (stride, stride), "VALID", dimension_numbers=layouts
    )


def by_matrix_product(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    size, _, _, features = kernel.shape
    rows, columns = ((side - size) // stride + 1 for side in x.shape[1:3])
    if stride > 1 and size % stride == 0:
        # Space-to-depth leaves a small kernel of stride 1, whose patches are long contiguous runs.
        x = _space_to_depth(x, stride)
        kernel = _space_to_depth(kernel.reshape(1, size, size, -1), stride)
        size, stride = size // stride, 1
    height, width = (rows - 1) * stride + 1, (columns - 1) * stride + 1
    shifted = [
        x[:, i : i + height : stride, j : j + width : stride]
        for i in range(size)
        for j in range(size)
    ]
    patches = jnp.concatenate(shifted, axis=-1)
    if patches.dtype != kernel.dtype:
        patches = lax.optimization_barrier(patches)  # move bytes, then widen them
    flat = _product(patches.reshape(-1, patches.shape[-1]), kernel.reshape(-1, features))
    return flat.reshape(len(x), rows, columns, features)


def _space_to_depth(x: jax.Array, block: int) -> jax.Array:
    count, rows, columns = len(x), x.shape[1] // block, x.shape[2] // block
    blocks = x[:, : rows * block, : columns * block].reshape(count, rows, block, columns, -1)
    return blocks.swapaxes(2, 3).reshape(count, rows, columns, -1)


@jax.custom_vjp
def _product(patches: jax.Array, kernel: jax.Array) -> jax.Array:
    return patches.astype(kernel.dtype) @ kernel


def _product_backward(saved: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[Any, jax.Array]:
    patches, kernel = saved
    # `patches.T @ g` contracts two leading axes, which is several times slower than transposing
    # the small operand first. The barriers stop XLA from folding the transposes back in.
    g_transposed = lax.optimization_barrier(g.T)
    kernel_grad = lax.optimization_barrier(g_transposed @ patches.astype(kernel.dtype)).T
    if not jnp.issubdtype(patches.dtype, jnp.floating):
        return np.zeros(patches.shape, jax.dtypes.float0), kernel_grad
    return (g @ kernel.T).astype(patches.dtype), kernel_grad


_product.defvjp(lambda *inputs: (_product(*inputs), inputs), _product_backward)
