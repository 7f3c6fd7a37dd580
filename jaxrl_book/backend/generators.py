"""Quicker random numbers on a CPU.

JAX compiles its generator, Threefry, as a loop there. For a few numbers, that costs more than a
step of a small environment, so we write it out. The bits are the same, so a seed gives the same
random numbers on any device, and on any number of them.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import threefry2x32_p
from jax.interpreters import mlir

# Of Threefry-2x32-20, by Salmon et al. (2011).
_ROTATIONS = np.array([[13, 15, 26, 6], [17, 29, 16, 24]], np.uint32)
_PARITY = np.uint32(0x1BD11BDA)
# XLA recomputes unrolled draws wherever they are read, which makes noisy layers thrice as slow.
_MOST_UNROLLED = 16


def threefry(key_0: Any, key_1: Any, a: Any, b: Any) -> tuple[jax.Array, jax.Array]:
    """Two random words, from the two of a key and the two of a counter."""
    keys = jnp.broadcast_arrays(key_0, key_1, key_0 ^ key_1 ^ _PARITY)
    keys = [keys[number % 3] for number in range(7)]
    words: Any = tuple(jnp.broadcast_arrays(a + key_0, b + key_1))
    # A loop compiles sooner, which is what whoever turns optimisation off wants.
    if words[0].size > _MOST_UNROLLED or jax.config.read("jax_disable_most_optimizations"):
        # Only the words pass from turn to turn, because a loop copies all that it carries.
        turn = functools.partial(_four_rounds, jnp.stack(keys))
        return jax.lax.fori_loop(np.uint32(1), np.uint32(6), turn, words)
    for number in np.arange(1, 6, dtype=np.uint32):
        words = _four_rounds(keys, number, words)
    return words


def _four_rounds(keys: Any, number: Any, words: Any) -> Any:
    a, b = words
    for if_odd, if_even in _ROTATIONS.T:
        bits = number % 2 * if_odd + (1 - number % 2) * if_even
        a = a + b
        b = a ^ (b << bits | b >> (32 - bits))
    return a + keys[number], b + keys[number + 1] + number


@functools.cache
def unroll_small_draws() -> None:
    """In every CPU program that this process compiles from now on."""
    rule = mlir.lower_fun(threefry, multiple_results=True)
    mlir.register_lowering(threefry2x32_p, rule, platform="cpu", inline=False)
