"""Logged steps, checked and laid out in the stream format, in which a final observation has a row.

So no next observation is stored, and none is ever taken from the following episode.
"""

import dataclasses
import functools
import hashlib
from typing import Any

import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.data.columns import Columns, entries
from jaxrl_book.data.endings import Endings, find_endings, place
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError
from jaxrl_book.formatting import significant


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Every array is [rows, ...]. `obs` and `action` hold the environment's own values, by entry.

    `places` has each row's line or row in the file, and `unit` says which. `declared` has the
    spaces, if the data says what they are.
    """

    name: str
    obs: dict[str, np.ndarray]
    action: dict[str, np.ndarray]
    timestep: TimeStep
    places: np.ndarray
    unit: str
    declared: Codec | None
    summary: dict[str, Any]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, name: str, columns: Columns) -> "Dataset":
        """It empties `columns` as it goes, so that the data is never in memory twice over."""
        _check(columns)
        arrays, ends = columns.arrays, find_endings(columns)
        summary, warnings = _summary(arrays["rewards"], ends)
        has_finals = entries(arrays, "next_observations") or entries(arrays, "final_observations")
        # Without them, a last step that would bootstrap cannot, and lends its own observation.
        gains_row = ends.any if has_finals else ends.terminated
        is_step = ~ends.any | gains_row
        if not is_step.any():
            raise InputError("no step in it has a next observation; add next_observations")
        if left_out := int((~is_step).sum()):
            warnings.append(
                f"It has no next_observations, so the last step before a time limit or a cut has "
                f"nothing to bootstrap from. That leaves out {left_out:,} step(s)."
            )
        after = np.flatnonzero(gains_row) + 1

        def with_finals(x: np.ndarray, finals: Any = None) -> np.ndarray:
            return np.insert(x, after, x[gains_row] if finals is None else finals, axis=0)

        obs = {}
        for entry in entries(arrays, "observations"):
            finals = arrays.pop(f"final_observations{entry}", None)
            if f"next_observations{entry}" in arrays:
                finals = arrays.pop(f"next_observations{entry}")[gains_row]
            if finals is not None and len(finals) != len(after):
                raise InputError("an episode in it is marked as ended before its last step")
            obs[entry] = with_finals(arrays.pop(f"observations{entry}"), finals)
        action = {e: with_finals(arrays.pop(f"actions{e}")) for e in entries(arrays, "actions")}
        # What a step brings is written on the row that it arrives at.
        reward = np.roll(with_finals(np.float32(arrays.pop("rewards")) * is_step, 0), 1)
        terminated = np.roll(with_finals(ends.terminated, False), 1)
        last = ~with_finals(is_step, False)
        timestep = TimeStep(None, reward, np.roll(last, 1), terminated, last & ~terminated)
        places = np.arange(len(is_step)) if columns.lines is None else columns.lines
        where = with_finals(places.astype(np.int32)), "row" if columns.lines is None else "line"
        words = columns.notes, (*ends.warnings, *warnings)
        return cls(name, obs, action, timestep, *where, columns.codec, summary, *words)

    @functools.cached_property
    def digest(self) -> str:
        digest, step = hashlib.sha256(), self.timestep
        for x in (*self.obs.values(), *self.action.values(), step.reward, step.terminated):
            digest.update(np.ascontiguousarray(x).data)
        digest.update(step.truncated.data)
        return digest.hexdigest()[:10]

    def refusal(self, wrong: Any, cause: str) -> InputError:
        """For the rows where `wrong` is true."""
        places = np.unique(self.places[wrong])
        others = f" ({len(places):,} steps in all)" if len(places) > 1 else ""
        return InputError(f"cannot use {self.name}: {self.unit} {places[0]}: {cause}{others}")

    def contents(self) -> str:
        s = self.summary
        words = (
            f"{s['episodes']:,} episode(s) and {s['steps']:,} steps: {s['terminated']:,} "
            f"terminated, {s['truncated']:,} reached a time limit"
        )
        words += f", {s['unended']:,} with no end." if s["unended"] else "."
        if "mean_return" not in s:
            return words
        mean, low, high = (significant(s[f"{x}_return"]) for x in ("mean", "lowest", "highest"))
        return f"{words} Their mean return is {mean}, from {low} to {high}."


def _check(columns: Columns) -> None:
    """It also drops the spare axis of a column of rewards or flags."""
    arrays = columns.arrays
    if "rewards" not in arrays:
        raise InputError("rewards must be one array")
    if not (steps := len(arrays["rewards"])):
        raise InputError("it has no steps")
    for key, x in arrays.items():
        if len(x) != steps and not key.startswith("final_"):
            raise InputError(f"{key} has {len(x):,} rows, and rewards has {steps:,}")
        if not x.size:
            raise InputError(f"{key} is empty: its shape is {x.shape}")
        if key.partition("/")[0] in ("rewards", "terminals", "timeouts"):
            if x.size != steps or "/" in key:
                raise InputError(f"{key} must have one number for each step, not shape {x.shape}")
            arrays[key] = x.reshape(steps)
        if not np.isfinite([x.min(), x.max()]).all():
            wrong = ~np.isfinite(x).reshape(len(x), -1).all(1)
            where = f"episode {wrong.argmax()}" if len(x) != steps else place(columns, wrong)
            raise InputError(f"{where}: {key} holds NaN or infinity ({wrong.sum():,} in all)")
    now, then = (
        {entry: arrays[key + entry].shape for entry in entries(arrays, key)}
        for key in ("observations", "next_observations")
    )
    if then and then != now:
        raise InputError("next_observations must have the entries and shapes of observations")


def _summary(rewards: np.ndarray, ends: Endings) -> tuple[dict[str, Any], list[str]]:
    """Only an episode that has ended, with no gap, has a return."""
    lasts = np.flatnonzero(ends.any & ~ends.gap)
    starts = np.concatenate([[0], lasts[:-1] + 1])
    is_whole = ~ends.unended[lasts] & ~np.logical_or.reduceat(ends.gap, starts)
    returns, lengths = np.add.reduceat(rewards, starts, dtype=float)[is_whole], lasts + 1 - starts
    summary: dict[str, Any] = {"episodes": len(lasts), "steps": len(rewards)}
    for name in ("terminated", "truncated", "unended"):
        summary[name] = int(getattr(ends, name).sum())
    summary["longest_episode"] = int(lengths.max())
    if len(returns):
        for name, statistic in (("mean", np.mean), ("lowest", np.min), ("highest", np.max)):
            summary[f"{name}_return"] = float(statistic(returns))
    at_longest = int((ends.terminated[lasts] & (lengths == lengths.max())).sum())
    is_suspect = lengths.max() > 1 and at_longest >= max(3, len(lasts) / 10)
    if summary["truncated"] or not is_suspect:
        return summary, []
    return summary, [
        f"{at_longest:,} episodes terminate after exactly {lengths.max():,} steps, and none goes "
        f"on longer. If that is a time limit, mark it in timeouts and not in terminals."
    ]
