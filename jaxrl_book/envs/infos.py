"""What a run takes from an environment's `info`: an action mask, and numbers to log."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxrl_book.errors import InputError

MASK, SUCCESS = "action_mask", "is_success"


def checked_info(method: str, info: Any) -> Mapping[str, Any]:
    if not isinstance(info, Mapping):
        raise InputError(f"the info from {method} must be a dictionary, not {info!r:.60}")
    return info


def logged_names(info_keys: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((SUCCESS, *info_keys)))


def numbers_in(info: Mapping[str, Any], info_keys: Sequence[str]) -> dict[str, float]:
    """Of one environment. `is_success` comes unasked, so it is never an error."""
    numbers = {}
    for name in logged_names(info_keys):
        if name in info:
            value = np.asarray(info[name])
            if value.size == 1 and value.dtype.kind in "biuf":
                numbers[name] = float(value.item())
            elif name in info_keys:
                raise InputError(f"info[{name!r}] must be one number, not {info[name]!r:.60}")
    return numbers


def row_of(infos: Mapping[str, Any], stream: int, names: Iterable[str]) -> dict[str, Any]:
    """One environment's entries in a batch's `infos`, where `_name` says which have one."""

    def own(batch: Any) -> Any:
        if not isinstance(batch, Mapping):
            return batch[stream]
        return row_of(batch, stream, (key for key in batch if not str(key).startswith("_")))

    return {
        name: own(infos[name])
        for name in names
        if name in infos and (f"_{name}" not in infos or infos[f"_{name}"][stream])
    }


def refuse_late_mask(info: Mapping[str, Any]) -> None:
    """For a run that began with no mask in sight, and so has no place to keep one."""
    if info.get(MASK) is not None:
        raise InputError(
            f"info[{MASK!r}] came from a later step, but not from the first reset. Give it there "
            f"too, all true if every action is legal, or make it an entry of a Dict observation. "
            f"To ignore it, give --no-action-masks."
        )
