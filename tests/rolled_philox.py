"""Philox's ten rounds as a loop. It draws the same bits, and compiles much sooner.

Commands in a process of their own keep JAX's straight-line form. XLA fuses the floats round that
differently, so one that must equal a run here bit for bit starts as `-m tests.rolled_philox`.
"""

import runpy

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src.random.philox4x32 import philox4x32_p
from jax.interpreters import mlir

MULTIPLIERS, KEY_STEPS = np.uint32([[0xD2511F53, 0xCD9E8D57], [0x9E3779B9, 0xBB67AE85]])


def rolled(*words):
    key_0, key_1, a, b, c, d = jnp.broadcast_arrays(*words)

    def one_round(_, state):
        keys, multiplied, mixed_in = state
        steps, factors = (x.reshape(2, *[1] * a.ndim) for x in (KEY_STEPS, MULTIPLIERS))
        high = lax.mulhi(jnp.broadcast_to(factors, keys.shape), multiplied)
        return jnp.stack([keys + steps, high[::-1] ^ mixed_in ^ keys, (factors * multiplied)[::-1]])

    start = jnp.stack([key_0, key_1, a, c, b, d]).reshape(3, 2, *a.shape)
    _, (a, c), (b, d) = lax.fori_loop(0, 10, one_round, start)
    return a, b, c, d


def install():
    """Only if it gives what JAX's own form does."""
    words = np.random.default_rng(0).integers(0, 2**32, (6, 3, 5), np.uint32)
    np.testing.assert_array_equal(rolled(*words), philox4x32_p.bind(*words))
    rule = mlir.lower_fun(rolled, multiple_results=True)
    mlir.register_lowering(philox4x32_p, rule, platform="cpu", inline=False)


if __name__ == "__main__":
    install()
    runpy.run_module("jaxrl_book.train", run_name="__main__")
