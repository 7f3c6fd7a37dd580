"""Tune glibc's allocator for XLA, in a program that owns its process."""

import ctypes
import functools
import os
import platform

from jaxrl_book.backend.cores import cores

# glibc's variable for each setting, its number for `mallopt`, and our value.
_SETTINGS = {
    "MALLOC_MMAP_MAX_": (-4, 0),
    "MALLOC_TRIM_THRESHOLD_": (-1, 2**30),
    "MALLOC_TOP_PAD_": (-2, 2**26),
}
_FEW_CORES = 4
_GAPS = [4**power for power in range(10, 1, -1)]  # bytes; large blocks leave their pages untouched
_is_tuned = False


class _Counts(ctypes.Structure):
    _fields_ = (
        ("others", ctypes.c_uint * 8),
        ("free", ctypes.c_uint),
        ("free_at_the_top", ctypes.c_uint),
    )


def is_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def allocator_settings() -> dict[str, tuple[int, int]]:
    """One arena keeps XLA's threads in the heap that is never trimmed. Many would queue for it."""
    return _SETTINGS | ({"MALLOC_ARENA_MAX": (-8, 1)} if cores() <= _FEW_CORES else {})


def keep_freed_memory() -> None:
    """Stop glibc from returning XLA's scratch buffer after each call, and faulting it in again."""
    global _is_tuned
    if not is_glibc() or any(name.startswith("MALLOC_") for name in os.environ):
        return
    _is_tuned = True
    for number, value in allocator_settings().values():
        ctypes.CDLL(None).mallopt(number, value)


@functools.cache
def fill_gaps_once() -> None:
    if _is_tuned:
        fill_gaps()


def fill_gaps() -> None:
    """Compiling leaves the heap with thousands of gaps. glibc searches the large ones for every
    buffer, and hands out the small ones in turn, so that none is ever in the cache.

    So give their pages back, and take their addresses for good.
    """
    libc = ctypes.CDLL(None)
    libc.mallinfo.restype = _Counts
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_size_t
    libc.malloc_trim(0)
    heap = libc.mallinfo()
    top = libc.sbrk(0) - heap.free_at_the_top
    for size in _GAPS:
        for _ in range((heap.free - heap.free_at_the_top) // size):
            if libc.malloc(size) >= top:
                break
