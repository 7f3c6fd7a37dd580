"""Two small operations that XLA's CPU backend would otherwise run one number at a time."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.xla import platform

_LARGEST_MATRIX = 2**17


def plus_centred(base: jax.Array, rows: jax.Array) -> jax.Array:
    """`base` [..., 1, N] + `rows` [..., A, N] - their mean. On a CPU, as products if small."""
    count, size = rows.shape[-2:]
    if not platform.is_cpu() or size == 1 or (count + 1) * count * size**2 > _LARGEST_MATRIX:
        return base + rows - rows.mean(-2, keepdims=True)
    centre, spread = np.eye(count) - 1 / count, np.ones((1, count))
    terms = (
        x.reshape(*x.shape[:-2], -1) @ np.kron(matrix, np.eye(size)).astype(x.dtype)
        for x, matrix in ((base, spread), (rows, centre))
    )
    return (next(terms) + next(terms)).reshape(rows.shape)


def cos_pi(x: jax.Array) -> jax.Array:
    """cos(pi x), for [..., N]. On a CPU it is a series, exact to float32."""
    if not platform.is_cpu():
        return jnp.cos(jnp.pi * x)
    angle = jnp.pi * (0.5 - jnp.abs(x - 2 * jnp.round(x / 2)))
    series = jnp.ones_like(angle)
    for n in range(12, 0, -2):
        series = 1 - series * angle**2 * (1 / (n * (n + 1)))
    # A product is computed once. Elementwise work would be redone, slowly, inside each transpose.
    return (angle * series) @ np.eye(x.shape[-1], dtype=np.float32)
