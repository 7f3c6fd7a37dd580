"""A checkpoint's `replay/`: one raw file for each array of the buffer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_book.errors import InputError
from jaxrl_book.replay.ring import Ring
from jaxrl_book.runners.base import Saved
from jaxrl_book.runs.storage import large_arrays
from jaxrl_book.runs.storage.large_arrays import Filled
from jaxrl_book.runs.storage.state_files import named

_BUFFER = "memory"  # what the files' names start with


def write_buffer(folder: Path, buffer_state: Any) -> None:
    folder.mkdir()
    rows = _filled_rows(buffer_state)
    for name, array in named(buffer_state, _BUFFER).items():
        large_arrays.save(array, folder / f"{name}.bin", rows.get(name))


def read_buffer(saved: Sequence[Saved], empty: Any) -> Any:
    """Read the replay of one run, or of a stack of runs, into the runner's own arrays."""
    folders = [one.buffer_path for one in saved if one.buffer_path]
    if len(folders) < len(saved):
        return empty

    def read(name: str, array: Any, filled: Filled | None) -> Any:
        paths = [folder / f"{name}.bin" for folder in folders]
        expected = sum(part.nbytes for part in large_arrays.local_parts(array))
        if sum(path.stat().st_size for path in paths if path.exists()) != expected:
            raise InputError(f"the replay in {folders[0].parent} does not fit this run: {name}")
        return large_arrays.restore(array, paths, filled)

    # The rings' sizes come first, because they say which rows are worth reading.
    arrays, structure, rows = named(empty, _BUFFER), jax.tree.structure(empty), _filled_rows(empty)
    arrays |= {name: read(name, x, None) for name, x in arrays.items() if name not in rows}
    rows = _filled_rows(jax.tree.unflatten(structure, arrays.values()))
    arrays |= {name: read(name, arrays[name], filled) for name, filled in rows.items()}
    return jax.tree.unflatten(structure, arrays.values())


def _filled_rows(buffer_state: Any) -> dict[str, Filled]:
    """For each array that holds a ring's rows, how many of them have been written."""

    def of_ring(ring: Any) -> Any:
        if not isinstance(ring, Ring):
            return None
        rows = max(int(np.asarray(part).max()) for part in large_arrays.local_parts(ring.size))
        filled = jax.tree.map(lambda _: Filled(ring.size.ndim, rows), ring.rows)
        return ring.replace(rows=filled, cursor=None, size=None)

    return named(
        jax.tree.map(of_ring, buffer_state, is_leaf=lambda x: isinstance(x, Ring)), _BUFFER
    )
