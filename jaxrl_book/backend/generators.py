"""The random generator that the runners trace with.

JAX's default, Threefry, is a loop on a CPU, and costs more than a step of a small environment.
Philox is straight-line code that fuses with its neighbours. Both take a raw key of two words.
"""

import contextlib
from collections.abc import Iterator

import jax

from jaxrl_book.backend import platform

# JAX's cache of traces ignores the generator, so a jitted function would keep the first it met.
_uses_philox = jax.make_user_context(False)


@contextlib.contextmanager
def generator(quick: bool) -> Iterator[None]:
    """Read raw keys as Philox's if `quick` and on a CPU, or else as Threefry's. Also a decorator.

    XLA cannot compile Philox into a program that spans several devices.
    """
    use_philox = quick and platform.is_cpu()
    name = "philox4x32" if use_philox else "threefry2x32"
    with jax.default_prng_impl(name), _uses_philox(use_philox):
        yield
