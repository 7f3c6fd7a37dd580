"""Which kind of device programs are written for. Everything that depends on it asks here."""

import contextlib
from collections.abc import Iterator

import jax

_assumed: list[str] = []


def name() -> str:
    """`cpu`, `gpu` or `tpu`."""
    return _assumed[-1] if _assumed else jax.default_backend()


def is_cpu() -> bool:
    return name() == "cpu"


@contextlib.contextmanager
def assuming(platform: str) -> Iterator[None]:
    """Write another platform's programs, to compile them for a device that is not present."""
    _assumed.append(platform)
    try:
        yield
    finally:
        _assumed.pop()
