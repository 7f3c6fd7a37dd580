"""The random generator that the runners trace with.

JAX's default, Threefry, is a loop on a CPU, and costs more than a step of a small environment.
Philox is straight-line code that fuses with its neighbours. Both take a raw key of two words.
"""

import contextlib
from collections.abc import Iterator

import jax

PHILOX, THREEFRY = "philox4x32", "threefry2x32"


@contextlib.contextmanager
def generator(name: str) -> Iterator[None]:
    """Read raw keys as keys of this generator. Also a decorator."""
    with jax.default_prng_impl(name):
        yield
