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

from jaxrl_book.backend.lowering import computed_once

# Of Threefry-2x32-20, by Salmon et al. (2011).
_ROTATIONS = np.array([[13, 15, 26, 6], [17, 29, 16, 24]], np.uint32)
_PARITY = np.uint32(0x1BD11BDA)


def threefry(key_0: Any, key_1: Any, a: Any, b: Any) -> tuple[jax.Array, jax.Array]:
    """Two random words, from the two of a key and the two of a counter."""
    return computed_once(_twenty_rounds, key_0, key_1, a, b)


def _twenty_rounds(key_0: Any, key_1: Any, a: Any, b: Any) -> tuple[jax.Array, jax.Array]:
    keys = key_0, key_1, key_0 ^ key_1 ^ _PARITY
    a, b = jnp.broadcast_arrays(a + key_0, b + key_1)
    for number in range(1, 6):
        for bits in _ROTATIONS[(number - 1) % 2]:
            a = a + b
            b = a ^ (b << bits | b >> (32 - bits))
        a, b = a + keys[number % 3], b + keys[(number + 1) % 3] + np.uint32(number)
    return a, b


@functools.cache
def unroll_draws() -> None:
    """In every CPU program that this process compiles from now on."""
    rule = mlir.lower_fun(threefry, multiple_results=True)
    mlir.register_lowering(threefry2x32_p, rule, platform="cpu", inline=False)
