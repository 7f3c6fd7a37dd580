"""Process-wide tuning, done before JAX starts. The user's own variables are kept."""

import ctypes
import gc
import os
import platform
from pathlib import Path

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -2, -4, -8


def prepare() -> None:
    keep_freed_memory()
    # Importing and tracing make millions of objects that live on, so looking often only costs.
    gc.set_threshold(100_000)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxrl_book"
    if os.access(next(path for path in (cache, *cache.parents) if path.exists()), os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache / "xla"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import jax  # only now, because it reads the variables above

    # Handing a tiny CPU program to another thread takes longer than running it.
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def keep_freed_memory() -> None:
    """Stop glibc from returning XLA's scratch buffer after each call, and faulting it in again."""
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, 2**30)
    mallopt(_M_TOP_PAD, 2**26)
    mallopt(_M_ARENA_MAX, 1)


def offer_cpu_devices(count: int) -> None:
    """A CPU is one device unless JAX is told otherwise before it starts."""
    import jax

    if count > 1 and jax.config.jax_num_cpu_devices < 0:  # type: ignore[attr-defined]
        try:
            jax.config.update("jax_num_cpu_devices", count)
        except RuntimeError:
            return  # JAX is running already; the plan's check explains what to do
