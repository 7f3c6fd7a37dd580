"""Save and restore replay in pieces. Orbax would hold two more copies of it in memory.

Each array is one file of raw bytes in C order. Pieces that are all zeros, such as the unused part
of a ring, are left as holes, so a young replay takes little disk.
"""

import functools
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

_PIECE_BYTES = 2**22


def _shards(array: jax.Array) -> list[Any]:
    return sorted(array.addressable_shards, key=lambda shard: shard.index[0].start or 0)


def save(array: jax.Array, path: Path) -> None:
    with path.open("wb") as file:
        for shard in _shards(array):
            data = np.asarray(shard.data).reshape(-1).view(np.uint8)  # no copy on a CPU
            for start in range(0, len(data), _PIECE_BYTES):
                piece = data[start : start + _PIECE_BYTES]
                if piece.max():
                    file.write(piece.data)
                else:
                    file.seek(len(piece), os.SEEK_CUR)
        file.truncate()


def checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            crc = zlib.crc32(piece, crc)
    return crc


def restore(empty: jax.Array, paths: Sequence[Path]) -> jax.Array:
    """Fill an array, which is donated, from files laid end to end."""
    shape, sharding, width = empty.shape, empty.sharding, empty.shape[-1]
    shards = [shard.data for shard in _shards(empty)]
    rows_per_piece = max(1, _PIECE_BYTES // (width * empty.dtype.itemsize))
    with _Concatenated(paths) as source:
        for index, shard in enumerate(shards):
            for start, count in _pieces(shard.size // width, rows_per_piece):
                piece = np.empty((count, width), shard.dtype)
                source.read_into(piece.reshape(-1).view(np.uint8))
                shard = _put(shard, piece, start).block_until_ready()
            shards[index] = shard
    if len(shards) == 1 and isinstance(sharding, jax.sharding.SingleDeviceSharding):
        return shards[0]
    return jax.make_array_from_single_device_arrays(shape, sharding, shards)


def _pieces(total: int, size: int) -> Iterator[tuple[int, int]]:
    return ((start, min(size, total - start)) for start in range(0, total, size))


@functools.partial(jax.jit, donate_argnums=0)
def _put(array: jax.Array, rows: jax.Array, start: int) -> jax.Array:
    table = array.reshape(-1, rows.shape[1])
    return jax.lax.dynamic_update_slice_in_dim(table, rows, start, 0).reshape(array.shape)


class _Concatenated:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._files = [path.open("rb") for path in paths]

    def __enter__(self) -> "_Concatenated":
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._files:
            file.close()

    def read_into(self, buffer: np.ndarray) -> None:
        for file in self._files:
            buffer = buffer[file.readinto(buffer.data) :]
        if len(buffer):
            raise EOFError("the saved replay is shorter than this run's")
