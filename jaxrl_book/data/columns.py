"""What every reader gives: arrays with a row for each step, under D4RL's names."""

import importlib
from types import ModuleType
from typing import NamedTuple

import numpy as np

from jaxrl_book.backend import memory_budget
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError

D4RL_KEYS = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
UNCLEAR_ENDING = (
    "does not say whether the task ended, after which nothing more is earned, or the episode was "
    "only cut off, as by a time limit"
)


class Columns(NamedTuple):
    """An entry of a Dict or a Tuple has a key such as `observations/goal` or `actions/0`.

    Besides D4RL's keys, there may be the numbers of `episodes` and of `steps` in them, and in place
    of `next_observations` one of `final_observations` for each episode.
    """

    arrays: dict[str, np.ndarray]
    lines: np.ndarray | None = None  # of a text file, where each row stands
    codec: Codec | None = None  # if the data says what its spaces are
    notes: tuple[str, ...] = ()


def entries(arrays: dict[str, np.ndarray], key: str) -> list[str]:
    """What follows `key` in each name that it has: "" for a plain array, or "/goal"."""
    return [name.removeprefix(key) for name in arrays if name.partition("/")[0] == key]


def compact(x: np.ndarray) -> np.ndarray:
    """Agents compute in 32 bits. A number that is too large for that becomes infinite."""
    with np.errstate(over="ignore"):
        return x.astype(np.float32, copy=False) if x.dtype.kind == "f" else x


def require_memory(size: int) -> None:
    """For `size` bytes of data, before any of it is read."""
    if 2 * size > (free := memory_budget.free_on_host()):
        raise InputError(
            f"loading it needs {2 * size / 1e9:,.3g} GB of memory, and only {free / 1e9:,.3g} GB "
            f"is free; use a part of it"
        )


def from_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this format needs {module}; install it with pip install 'jaxrl-book[{extra}]'"
        ) from error
