"""Arrays with D4RL's keys: in a dictionary, an `.npz` file or an HDF5 file."""

import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict

from jaxrl_book.data.columns import (
    D4RL_KEYS,
    UNCLEAR_ENDING,
    Columns,
    compact,
    from_extra,
    require_memory,
)
from jaxrl_book.errors import InputError

_GYMNASIUM_NAMES = {"terminations": "terminals", "truncations": "timeouts"}


def from_mapping(given: Mapping[str, Any]) -> Columns:
    """A Dict observation may be a dictionary of arrays."""
    flat = {"/".join(map(str, path)): x for path, x in flatten_dict(dict(given)).items()}
    return _columns(flat, _wanted(flat))


def read_npz(path: Path) -> Columns:
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {x.filename.removesuffix(".npy"): x.file_size for x in archive.infolist()}
        require_memory(sum(sizes[name] for name in _wanted(sizes)))
        with np.load(path, allow_pickle=False) as file:
            return _columns(file, _wanted(sizes))
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"it is damaged, or is not from numpy.savez: {error}") from error


def read_hdf5(path: Path) -> Columns:
    h5py = from_extra("h5py", "hdf5")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        wanted = _wanted([name for name in names if isinstance(file[name], h5py.Dataset)])
        require_memory(sum(file[name].nbytes for name in wanted))
        return _columns(file, wanted)


def _wanted(names: Collection[str]) -> dict[str, str]:
    """D4RL's key for each of the names that has one."""
    keys = {}
    for name in names:
        head, slash, entry = name.partition("/")
        if (key := _GYMNASIUM_NAMES.get(head, head)) in D4RL_KEYS:
            keys[name] = key + slash + entry
    if len(set(keys.values())) < len(keys):
        raise InputError("it marks endings under both D4RL's names and gymnasium's; keep one pair")
    found = {key.partition("/")[0] for key in keys.values()}
    listed = ", ".join(list(dict.fromkeys(name.partition("/")[0] for name in names))[:12])
    for key in ("observations", "actions", "rewards"):
        if key not in found:
            raise InputError(f"it has no {key}, only {listed or 'nothing'}")
    if "terminals" not in found and (unclear := {"done", "dones"}.intersection(names)):
        raise InputError(f"{min(unclear)} {UNCLEAR_ENDING}. Save terminals and timeouts instead")
    if found.isdisjoint(("terminals", "timeouts")):
        raise InputError(
            f"it has neither terminals nor timeouts, only {listed}. If it is all one episode "
            f"that never ends, add terminals that are all false"
        )
    return keys


def _columns(file: Any, keys: dict[str, str]) -> Columns:
    arrays = {}
    for name, key in keys.items():
        try:
            x = np.asarray(file[name])
        except ValueError as error:
            raise InputError(
                f"{name} is not one array of numbers, and nothing is unpickled: {error}"
            ) from error
        if x.dtype.kind not in "biuf" or not x.ndim:
            found = f"{x.dtype} of shape {x.shape}"
            raise InputError(f"{name} must be numbers with a row for each step, not {found}")
        arrays[key] = compact(x)
    return Columns(arrays)
