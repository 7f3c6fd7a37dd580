"""Find where the episodes of logged data end, and say what is odd about that."""

from typing import NamedTuple

import numpy as np

from jaxrl_book.data.columns import Columns, entries
from jaxrl_book.errors import InputError


class Endings(NamedTuple):
    """For each step, whether the next row does not follow from it, by cause. At most one holds.

    An `unended` episode stops with no mark. After a `gap`, steps are missing.
    """

    terminated: np.ndarray
    truncated: np.ndarray
    unended: np.ndarray
    gap: np.ndarray
    warnings: tuple[str, ...]

    @property
    def any(self) -> np.ndarray:
        return self.terminated | self.truncated | self.unended | self.gap


def place(columns: Columns, rows: np.ndarray) -> str:
    """Words for the first of the `rows` that is true."""
    row = int(rows.argmax())
    return f"row {row}" if columns.lines is None else f"line {columns.lines[row]}"


def find_endings(columns: Columns) -> Endings:
    arrays, warnings = columns.arrays, []
    terminated = _flags(columns, "terminals")
    truncated = _flags(columns, "timeouts") & ~terminated
    marked = terminated | truncated
    is_last = np.arange(len(marked)) == len(marked) - 1
    jumps = np.zeros_like(marked)
    if "episodes" in arrays:
        is_last[:-1] = np.diff(arrays["episodes"]) != 0
        _require_together(columns, is_last, marked)
    if "steps" in arrays:
        steps = arrays["steps"]
        if "episodes" not in arrays:
            is_last[:-1] = (steps[1:] == steps.min()) & (np.diff(steps) < 0)
        change = np.append(np.diff(steps), 1)
        if (backwards := (change <= 0) & ~marked & ~is_last).any():
            raise InputError(
                f"the step after {place(columns, backwards)} is not a later one. Sort the rows by "
                f"episode and step, and remove any repeats"
            )
        jumps = change != 1
    if entries(arrays, "next_observations"):
        follows = _next_row_follows(arrays)
        jumps |= ~follows
        if (timed_out := truncated[:-1]).any() and follows[:-1][timed_out].all():
            warnings.append(
                "At every time limit, next_observations is the next episode's first observation. "
                "If the system was reset there, log the observation from before the reset."
            )
    unended = is_last & ~marked
    gap = jumps & ~marked & ~unended
    for rows, what in ((unended, "episode(s) with no end"), (gap, "gap(s) inside an episode")):
        if rows.any():
            warnings.append(
                f"It has {rows.sum():,} {what}, the first after {place(columns, rows)}. Learning "
                f"stops there as at a time limit, and those episodes have no return."
            )
    return Endings(terminated, truncated, unended, gap, tuple(warnings))


def _flags(columns: Columns, key: str) -> np.ndarray:
    if key not in columns.arrays:
        return np.zeros(len(columns.arrays["rewards"]), bool)
    x = columns.arrays[key]
    if (wrong := (x != 0) & (x != 1)).any():
        raise InputError(f"{place(columns, wrong)}: {key} must be 0 or 1, not {x[wrong][0]:g}")
    return x != 0


def _require_together(columns: Columns, is_last: np.ndarray, marked: np.ndarray) -> None:
    """A number may come again once its episode has ended, as where two logs were joined."""
    rows = np.flatnonzero(is_last)
    labels = columns.arrays["episodes"][rows]
    final_row = np.zeros(labels.max() + 1, int)
    np.maximum.at(final_row, labels, rows)
    broken_off = np.zeros_like(marked)
    broken_off[rows] = ~marked[rows] & (final_row[labels] > rows)
    if broken_off.any():
        raise InputError(
            f"the episode of {place(columns, broken_off)} goes on further down. Sort the rows by "
            f"episode and step"
        )


def _next_row_follows(arrays: dict[str, np.ndarray]) -> np.ndarray:
    follows = np.ones(len(arrays["rewards"]), bool)
    for entry in entries(arrays, "observations"):
        is_same = arrays[f"next_observations{entry}"][:-1] == arrays[f"observations{entry}"][1:]
        follows[:-1] &= is_same.all(tuple(range(1, is_same.ndim)))
    return follows
