"""What a run takes from an environment's `info`: an action mask, and numbers to log."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxrl_book.errors import InputError

MASK, SUCCESS = "action_mask", "is_success"


def logged_names(info_keys: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((SUCCESS, *info_keys)))


def numbers_in(info: Mapping[str, Any], info_keys: Sequence[str]) -> dict[str, float]:
    """Of one environment. `is_success` comes unasked, so it is never an error."""
    found = {}
    for name in logged_names(info_keys):
        if name in info:
            value = np.asarray(info[name])
            if value.size == 1 and value.dtype.kind in "biuf":
                found[name] = float(value.item())
            elif name in info_keys:
                raise InputError(f"info[{name!r}] must be one number, not {info[name]!r:.60}")
    return found


def row_of(infos: Mapping[str, Any], stream: int, names: Sequence[str]) -> dict[str, Any]:
    """One environment's entries in a batch's `infos`, where `_name` says which have one."""
    return {
        name: infos[name] if isinstance(infos[name], Mapping) else infos[name][stream]
        for name in names
        if name in infos and (f"_{name}" not in infos or infos[f"_{name}"][stream])
    }


def one_mask(mask: Any) -> np.ndarray:
    """One environment's mask, which may come as an array for each factor of the action."""
    is_pieces = isinstance(mask, tuple | list) and any(map(np.ndim, mask))
    return np.concatenate([np.ravel(x) for x in mask]) if is_pieces else np.array(mask)
