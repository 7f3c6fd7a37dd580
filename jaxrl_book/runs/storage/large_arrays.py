"""Save and restore replay in slices, so that neither the host nor a device holds a second copy.

Each array is one file of raw bytes in C order. Rows that were never filled are not touched: they
are holes in the file, so a young replay takes little time and little disk.
"""

import errno
import functools
import math
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import jax
import numpy as np

_PIECE_BYTES = 2**22


@dataclass(frozen=True)
class Filled:
    """Only the first `rows` along `axis` hold anything."""

    axis: int
    rows: int


class _Piece(NamedTuple):
    start: tuple[int, ...]
    shape: tuple[int, ...]
    offset: int

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(a, a + n) for a, n in zip(self.start, self.shape, strict=True))


def local_parts(array: Any) -> list[Any]:
    """This process's share of an array: one part per device, in order, or the NumPy array."""
    if isinstance(array, np.ndarray):
        return [array]
    shards = sorted(array.addressable_shards, key=lambda shard: shard.index[0].start or 0)
    return [shard.data for shard in shards]


def save(array: Any, path: Path, filled: Filled | None = None) -> None:
    parts = local_parts(array)
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            for piece in _pieces(part, filled):
                data = _bytes(np.ascontiguousarray(_take(part, piece)))
                if data.max():
                    file.seek(number * part.nbytes + piece.offset)
                    file.write(data.data)
        file.truncate(len(parts) * parts[0].nbytes)


def restore(empty: Any, paths: Sequence[Path], filled: Filled | None = None) -> Any:
    """Fill an array in place from files of one size, laid end to end. A JAX array is donated."""
    parts, sharding = local_parts(empty), getattr(empty, "sharding", None)
    for number, part in enumerate(parts):
        for piece in _pieces(part, filled):
            data = np.empty(piece.shape, part.dtype)
            _read_into(_bytes(data), paths, number * part.nbytes + piece.offset)
            parts[number] = _put(parts[number], data, piece)
    if sharding is None or isinstance(sharding, jax.sharding.SingleDeviceSharding):
        return parts[0]
    return jax.make_array_from_single_device_arrays(empty.shape, sharding, parts)


def checksum(path: Path) -> int:
    """The CRC-32 of the whole file. Holes count as the zeros that they are, but are not read."""
    crc, size = 0, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        for start in range(0, size, _PIECE_BYTES):
            if _next_data(file, start, size) >= start + _PIECE_BYTES:
                crc = _after_zeros(crc)
            else:
                file.seek(start)
                crc = zlib.crc32(file.read(_PIECE_BYTES), crc)
    return crc


def _pieces(array: Any, filled: Filled | None) -> Iterator[_Piece]:
    """Contiguous blocks of one shape, so one program moves them all. The last two may overlap."""
    if not array.size:
        return
    shape = array.shape
    strides = [math.prod(shape[axis + 1 :]) * array.dtype.itemsize for axis in range(len(shape))]
    axis = next(axis for axis, stride in enumerate(strides) if stride <= _PIECE_BYTES)
    count = min(shape[axis], _PIECE_BYTES // strides[axis])
    ends = [filled.rows if filled and filled.axis == a else size for a, size in enumerate(shape)]
    for outer in np.ndindex(*ends[:axis]):
        for first in range(0, ends[axis], count):
            start = (*outer, min(first, shape[axis] - count), *(0 for _ in shape[axis + 1 :]))
            offset = sum(a * stride for a, stride in zip(start, strides, strict=True))
            yield _Piece(start, (*(1 for _ in outer), count, *shape[axis + 1 :]), offset)


_slice = jax.jit(jax.lax.dynamic_slice, static_argnums=2)
# No reshape, so it is in place however little XLA optimises.
_overwrite = jax.jit(jax.lax.dynamic_update_slice, donate_argnums=0)


def _take(array: Any, piece: _Piece) -> Any:
    if isinstance(array, np.ndarray):
        return array[piece.slices]
    return _slice(array, piece.start, piece.shape)


def _put(array: Any, data: np.ndarray, piece: _Piece) -> Any:
    if isinstance(array, np.ndarray):
        array[piece.slices] = data
        return array
    return _overwrite(array, data, piece.start).block_until_ready()


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _read_into(buffer: np.ndarray, paths: Sequence[Path], offset: int) -> None:
    first, offset = divmod(offset, paths[0].stat().st_size)
    for path in paths[first:]:
        with path.open("rb") as file:
            file.seek(offset)
            buffer, offset = buffer[file.readinto(buffer.data) :], 0
        if not len(buffer):
            return
    raise EOFError("the saved replay is shorter than this run's")


def _next_data(file: BinaryIO, start: int, size: int) -> int:
    try:
        return file.seek(start, getattr(os, "SEEK_DATA", os.SEEK_SET))
    except OSError as error:
        return size if error.errno == errno.ENXIO else start


def _after_zeros(crc: int) -> int:
    result, flips = _effect_of_zeros()
    for bit, flip in enumerate(flips):
        result ^= flip * (crc >> bit & 1)
    return result


@functools.cache
def _effect_of_zeros() -> tuple[int, list[int]]:
    """A CRC is affine in the value that it starts from, so 33 cases settle all the others."""
    zeros = bytes(_PIECE_BYTES)
    base = zlib.crc32(zeros)
    return base, [zlib.crc32(zeros, 1 << bit) ^ base for bit in range(32)]
