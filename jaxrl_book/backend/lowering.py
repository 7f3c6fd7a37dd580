"""Convolutions and matrix products, with the project's only CPU-specific lowering.

On a CPU, XLA is quick for a few canonical forms and several times slower for the forms that
autodiff writes, above all inside a loop. So there we spell the gradients out in canonical forms.
The maths and the parameters are the same either way, which keeps checkpoints portable.

Barriers stop XLA from folding our transposes back into the products.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.lax import optimization_barrier as barrier

from jaxrl_book.backend import platform

_LAYOUTS = ("NHWC", "HWIO", "NHWC")
_SHORT_ROW = 128
_FITS_CACHE = 2**17  # weights
_WORD = 4  # bytes


def compiler_options() -> dict[str, Any]:
    """Options for your outermost `jax.jit`, to compile as the runners do. They may change.

    By default, XLA's CPU backend also hands convolutions and reductions to its matrix library,
    which is slower at both.

    Examples:
        >>> print(jax.jit(lambda x: 2 * x, compiler_options=compiler_options())(1.0))
        2.0
    """
    if not platform.is_cpu():
        return {}
    return {
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
        "xla_cpu_prefer_vector_width": 512,
        "xla_cpu_enable_concurrency_optimized_scheduler": False,  # reuses buffers while in cache
    }


def all_at_once(grads: Any) -> Any:
    """The same gradients, each made to wait for all the others.

    Otherwise XLA copies large weights, lest their update overtake the backward pass that reads
    them. Its own cure, `xla_cpu_copy_insertion_use_region_analysis`, can give wrong results.
    """
    leaves = [g for g in jax.tree.leaves(grads) if g.size]
    if not platform.is_cpu() or all(g.size <= _FITS_CACHE for g in leaves):
        return grads
    zero = 0 * jnp.stack([g.ravel()[0] for g in leaves]).sum()
    return jax.tree.map(lambda g: g + zero.astype(g.dtype), grads)


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Unpadded. `x` is [N, H, W, C] of any dtype, and `kernel` is [k, k, C, features]."""
    if not platform.is_cpu():
        return native(x, kernel, stride)
    if x.shape[2] * x.shape[3] <= _SHORT_ROW and len(kernel) != stride:
        return by_banded_matrix(x, kernel, stride)
    if x.dtype == jnp.uint8 and stride == _WORD and len(kernel) % _WORD == 0:
        return by_words(x, kernel)
    if len(kernel) == stride:
        return by_tiles(x, kernel)
    return with_canonical_gradients(x, kernel, stride)


def as_one_column(x: jax.Array, side: int) -> jax.Array:
    """`x` [N, H, W, C] cut into squares, in reading order, and stacked as [N, H', side, C].

    It is for layers that never look beyond a square. Each then finds its patches already in rows.
    """
    if not platform.is_cpu() or x.shape[1] % side or x.shape[2] % side:
        return x
    squares = _space_to_depth(x, side, x.shape[1] // side, x.shape[2] // side)
    return squares.reshape(len(x), -1, side, x.shape[3])


def add_bias(y: jax.Array, bias: jax.Array) -> jax.Array:
    """`y` is [N, H, W, features], and `bias` is [1 or N, features]."""
    if not platform.is_cpu():
        return y + bias[:, None, None]
    return _spread(y.reshape(len(bias), -1, y.shape[-1]), bias).reshape(y.shape)


def dense_product(x: jax.Array, kernel: jax.Array, _axes: Any, precision: Any = None) -> jax.Array:
    """`x @ kernel`, as the `dot_general` of an `nn.Dense`."""
    if not platform.is_cpu():
        return jnp.matmul(x, kernel, precision=precision)
    return _product(x.reshape(-1, len(kernel)), kernel).reshape(*x.shape[:-1], kernel.shape[1])


def native(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return lax.conv_general_dilated(
        x.astype(kernel.dtype), kernel, (stride, stride), "VALID", dimension_numbers=_LAYOUTS
    )


def by_banded_matrix(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """For small grids: whole rows times a matrix that holds the kernel once for each column.

    Most of that matrix is zeros, and multiplying by them is quicker than gathering tiny patches.
    """
    size, _, _, features = kernel.shape
    rows, columns = ((side - size) // stride + 1 for side in x.shape[1:3])
    offset = np.arange(x.shape[2])[:, None] - stride * np.arange(columns)
    places = (offset[..., None] == np.arange(size)).astype(kernel.dtype)
    band = jnp.einsum("woj,ijcf->iwcof", places, kernel).reshape(-1, columns * features)
    strips = [x[:, row * stride : row * stride + size].reshape(len(x), -1) for row in range(rows)]
    flat = _product(jnp.concatenate(strips, 1).astype(kernel.dtype).reshape(-1, len(band)), band)
    return flat.reshape(len(x), rows, columns, features)


def by_words(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """For bytes at stride 4: space-to-depth that moves four neighbouring pixels as one word.

    It leaves many channels, which XLA gathers into patches far quicker than a few.
    """
    count, rows, columns, channels = len(x), x.shape[1] // _WORD, x.shape[2] // _WORD, x.shape[3]
    planes = x[:, : rows * _WORD, : columns * _WORD].transpose(0, 3, 1, 2)
    pixels = planes.reshape(count, channels, rows, _WORD, columns, _WORD)
    words = barrier(lax.bitcast_convert_type(pixels, jnp.uint32).transpose(0, 2, 4, 1, 3))
    x = lax.bitcast_convert_type(words, jnp.uint8).reshape(count, rows, columns, -1)
    size = len(kernel) // _WORD
    blocks = kernel.reshape(size, _WORD, size, _WORD, channels, -1).transpose(0, 2, 4, 1, 3, 5)
    blocks = blocks.reshape(size, size, x.shape[-1], -1)
    return by_tiles(x, blocks) if size == 1 else with_canonical_gradients(x, blocks, 1)


def by_tiles(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """For a stride as long as the kernel: the patches do not overlap, so it is one product."""
    rows, columns = (side // len(kernel) for side in x.shape[1:3])
    tiles = _space_to_depth(x, len(kernel), rows, columns).astype(kernel.dtype)
    flat = _product(tiles.reshape(-1, tiles.shape[-1]), kernel.reshape(tiles.shape[-1], -1))
    return flat.reshape(len(x), rows, columns, -1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def with_canonical_gradients(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return native(x, kernel, stride)


def _convolve_backward(stride: int, saved: Any, g: jax.Array) -> tuple[Any, jax.Array]:
    x, kernel = saved
    if jnp.issubdtype(x.dtype, jnp.floating):
        return _input_gradient(x, kernel, g, stride), _kernel_gradient(x, kernel, g, stride)
    # XLA gives a kernel's gradient one thread, and here nothing else is left for a second one.
    parts = 2 if len(x) % 2 == 0 else 1
    halves = zip(jnp.split(x, parts), jnp.split(g, parts), strict=True)
    sums = [_kernel_gradient(images, kernel, grads, stride) for images, grads in halves]
    return np.zeros(x.shape, jax.dtypes.float0), functools.reduce(jnp.add, sums)


def _kernel_gradient(x: jax.Array, kernel: jax.Array, g: jax.Array, stride: int) -> jax.Array:
    """`x` convolved with `g`, with batch and channels trading places."""
    images, window = barrier((x.transpose(3, 1, 2, 0).astype(g.dtype), g.transpose(1, 2, 0, 3)))
    sums = lax.conv_general_dilated(
        images, window, (1, 1), "VALID", rhs_dilation=(stride, stride), dimension_numbers=_LAYOUTS
    )
    return barrier(sums).transpose(1, 2, 0, 3)[: len(kernel), : len(kernel)]


def _input_gradient(x: jax.Array, kernel: jax.Array, g: jax.Array, stride: int) -> jax.Array:
    """`g` convolved with the flipped kernel. Space-to-depth first makes the stride 1."""
    size = -(-len(kernel) // stride)
    grid = [side + size - 1 for side in g.shape[1:3]]
    _, undo = jax.vjp(lambda x: _space_to_depth(x, stride, *grid), x)
    blocks = _space_to_depth(kernel.reshape(1, *kernel.shape[:2], -1), stride, size, size)
    flipped = barrier(blocks.reshape(size, size, -1, g.shape[3])[::-1, ::-1].swapaxes(2, 3))
    padding = [(size - 1, size - 1)] * 2
    full = lax.conv_general_dilated(g, flipped, (1, 1), padding, dimension_numbers=_LAYOUTS)
    return undo(barrier(full))[0]


def _space_to_depth(x: jax.Array, block: int, rows: int, columns: int) -> jax.Array:
    """`rows` by `columns` blocks, for which `x` is cut, or filled up with zeros."""
    edges = [(0, rows * block - x.shape[1], 0), (0, columns * block - x.shape[2], 0)]
    x = lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0), *edges, (0, 0, 0)])
    blocks = x.reshape(len(x), rows, block, columns, -1)
    return blocks.swapaxes(2, 3).reshape(len(x), rows, columns, -1)


with_canonical_gradients.defvjp(
    lambda x, kernel, stride: (native(x, kernel, stride), (x, kernel)), _convolve_backward
)


def _is_mostly_weights(x: jax.Array, kernel: jax.Array) -> bool:
    return kernel.size > _FITS_CACHE and len(x) < min(kernel.shape)


@jax.custom_jvp
def _product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    if _is_mostly_weights(x, kernel):
        # The time goes to reading the weights, which XLA's convolution does faster.
        return native(x[:, None, None], kernel[None, None], 1)[:, 0, 0]
    return x @ kernel


@functools.partial(_product.defjvp, symbolic_zeros=True)
def _product_tangent(inputs: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """The usual gradient `x.T @ g` contracts two leading axes, which is slow. Reverse mode turns
    these forms into products whose smaller operand has been transposed first."""
    (x, kernel), (x_dot, kernel_dot) = inputs, tangents
    terms = []
    if not isinstance(x_dot, SymbolicZero):
        if _is_mostly_weights(x, kernel):
            terms.append(barrier(jnp.einsum("kn,kb->nb", kernel, barrier(x_dot.T))).T)
        else:
            terms.append(x_dot @ kernel)
    if not isinstance(kernel_dot, SymbolicZero):
        if kernel.shape[1] < min(x.shape):
            terms.append(barrier(jnp.einsum("nk,bk->nb", barrier(kernel_dot.T), x)).T)
        else:
            terms.append(jnp.einsum("kb,kn->bn", barrier(x.T), kernel_dot))
    return _product(x, kernel), functools.reduce(jnp.add, terms)


@jax.custom_jvp
def _spread(y: jax.Array, bias: jax.Array) -> jax.Array:
    return y + bias[:, None]


@_spread.defjvp
def _spread_tangent(inputs: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """The gradient sums over all positions, which is far quicker as a product with ones."""
    ones = barrier(jnp.ones((*inputs[0].shape[:2], 1), inputs[0].dtype))
    return _spread(*inputs), tangents[0] + jnp.einsum("npi,nif->npf", ones, tangents[1][:, None])
