"""Replay on disk."""

import zlib

import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl_book.runs.storage import large_arrays
from tests.helpers import finish, spawn


@pytest.mark.parametrize("home", [np.array, jnp.array])
@pytest.mark.parametrize("rows", [0, 700, 2_500])
def test_only_filled_rows_are_moved_and_the_file_is_whole(tmp_path, monkeypatch, home, rows):
    ring, path = np.zeros((2, 2_500, 84, 84), np.uint8), tmp_path / "ring.bin"
    ring[:, :rows] = np.random.default_rng(0).integers(1, 256, (2, rows, 1, 84))
    moved, filled = [], large_arrays.Filled(1, rows)
    for name in ("_take", "_put"):
        move = getattr(large_arrays, name)
        monkeypatch.setattr(large_arrays, name, lambda *a, f=move: (moved.append(a[-1]), f(*a))[1])
    large_arrays.save(home(ring), path, filled)
    assert path.read_bytes() == ring.tobytes()
    assert large_arrays.checksum(path) == zlib.crc32(ring)
    assert np.array_equal(large_arrays.restore(home(0 * ring), [path], filled), ring)
    assert len(moved) == 2 * 2 * -(-rows // 594) and {p.shape for p in moved} <= {(1, 594, 84, 84)}


@pytest.mark.slow
def test_replay_is_saved_and_restored_without_a_second_copy(tmp_path):
    script = tmp_path / "measure.py"
    script.write_text(
        """
import pathlib, resource, sys
import jax, jax.numpy as jnp
from jaxrl_book.runs.storage import large_arrays

def peak():
    return resource.getrusage(0).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

path, shape = pathlib.Path(sys.argv[1]), (16, 4000, 84, 84)
jnp.ones(3).block_until_ready()
base = peak()
ring = jnp.full(shape, 7, jnp.uint8)
large_arrays.save(ring, path)
ring.delete()
ring = jnp.zeros(shape, jnp.uint8)
address = ring.unsafe_buffer_pointer()
ring = large_arrays.restore(ring, [path])
assert ring.unsafe_buffer_pointer() == address
print((peak() - base) / ring.nbytes, ring[-1, -1, -1, -1])
path.unlink()
"""
    )
    usual_allocator = {"GLIBC_TUNABLES": ""}  # the tests' own holds on to what is freed
    status, output = finish(spawn(script, tmp_path / "ring.bin", env=usual_allocator))
    assert status == 0, output
    ratio, value = output.split()[-2:]
    assert float(ratio) < 1.25 and value == "7"
