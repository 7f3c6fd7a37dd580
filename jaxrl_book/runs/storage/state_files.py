"""A pytree as one flat dictionary of arrays, keyed by their paths; and a file that holds one."""

import re
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_book.errors import InputError
from jaxrl_book.runs.storage.files import FORMAT_VERSION, as_path, check_version, sync


def named(tree: Any, prefix: str) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    names = (jax.tree_util.keystr(path, simple=True, separator="-") for path, _ in leaves)
    flat = {
        re.sub(r"[^\w-]", "_", f"{prefix}-{name}"): leaf
        for name, (_, leaf) in zip(names, leaves, strict=True)
    }
    if len(flat) < len(leaves):
        raise InputError("two names in this state differ only in punctuation; rename one")
    return flat


def shaped_like(like: Any, prefix: str, saved: dict[str, Any], where: Path) -> Any:
    wanted = named(like, prefix)
    for name, leaf in wanted.items():
        if name not in saved or np.shape(saved[name]) != leaf.shape:
            found = np.shape(saved[name]) if name in saved else "missing"
            raise InputError(
                f"{where} does not fit this agent and environment: {name} is {found} there and "
                f"{leaf.shape} here"
            )
    leaves = [_typed(np.asarray(saved[name]), leaf.dtype) for name, leaf in wanted.items()]
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def save_state(path: str | Path, state: Any) -> None:
    """Write a `TrainState`, or any pytree of arrays, to one file. A crash leaves the old one."""
    path = as_path("path", path)
    arrays = {name: np.asarray(x) for name, x in named(_raw("state", state), "state").items()}
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"path must be a file in a folder that exists, not {path}")
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)
        sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load_state(path: str | Path, like: Any) -> Any:
    """What `save_state` wrote. `like` has the same structure: a state fresh from `init` will do."""
    path, raw = as_path("path", path), _raw("like", like)
    try:
        with np.load(path, allow_pickle=False) as file:
            saved = dict(file)
        version = int(saved.pop("format_version"))
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path} as a file from save_state: {error}") from error
    check_version({"format_version": version}, path)
    arrays = shaped_like(raw, "state", saved, path)
    if unused := saved.keys() - named(raw, "state").keys():
        raise InputError(f"{path} holds {min(unused)}, for which `like` has no place")

    def restored(old: Any, new: np.ndarray) -> jax.Array:
        if _is_key(old):
            return jax.random.wrap_key_data(jax.device_put(new), impl=jax.random.key_impl(old))
        return jax.device_put(new)

    return jax.tree.map(restored, like, arrays)


def _raw(name: str, tree: Any) -> Any:
    leaves = jax.tree.leaves(tree)
    if not leaves or not all(hasattr(x, "dtype") or isinstance(x, int | float) for x in leaves):
        raise InputError(f"{name} must be a TrainState, or another pytree of arrays")

    def raw(x: Any) -> Any:
        return jax.random.key_data(x) if _is_key(x) else x if hasattr(x, "dtype") else np.array(x)

    return jax.tree.map(raw, tree)


def _is_key(x: Any) -> bool:
    return isinstance(x, jax.Array) and jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)


def _typed(array: np.ndarray, dtype: Any) -> np.ndarray:
    """NumPy's files keep a bfloat16 only as its bytes."""
    is_bytes = array.dtype.type is np.void
    return array.view(dtype) if is_bytes else array.astype(dtype, copy=False)
