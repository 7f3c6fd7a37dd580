"""From an agent's actions, which are choices from 0 or real numbers, to the environment's.

The entries of a Tuple or a Dict lie end to end. Where choices and Boxes are mixed, the agent gives
a number for each option of a choice, and the largest wins.
"""

import math
from typing import Any

import jax
import numpy as np

from jaxrl_book.core.spec import Continuous, Discrete
from jaxrl_book.envs.nesting import Description, leaves_of, nest


def choice_sizes(space: Description) -> tuple[int, ...]:
    """How many options each choice has; or nothing, if any entry is a Box."""
    leaves = [leaf for _, leaf in leaves_of(space)]
    if any(leaf["type"] == "Box" for leaf in leaves):
        return ()
    return tuple(size for leaf in leaves for size in leaf["sizes"])


def as_choices(space: Description) -> Description:
    """A Box of whole numbers as a MultiDiscrete. envpool writes masked choices that way."""
    if space["type"] != "Box" or np.dtype(space["dtype"]).kind not in "iu":
        return space
    start = [int(low) for low in space["low"]]
    sizes = [int(high) - low + 1 for low, high in zip(start, space["high"], strict=True)]
    kept = {"shape": space["shape"], "dtype": space["dtype"]}
    return {"type": "MultiDiscrete", **kept, "sizes": sizes, "start": start}


class Actions:
    """With `joint`, the agent makes all the choices as one."""

    def __init__(self, space: Description, joint: bool) -> None:
        self._space, self._joint, self._sizes = space, joint, choice_sizes(space)
        self._entries = [_Entry(leaf, not self._sizes) for _, leaf in leaves_of(space)]
        self.spec: Discrete | Continuous
        if self._sizes:
            is_one = joint or space["type"] == "Discrete"
            self.spec = Discrete(math.prod(self._sizes) if is_one else self._sizes)
        else:
            low, high = np.concatenate([entry.bounds for entry in self._entries], 1).tolist()
            self.spec = Continuous(tuple(low), tuple(high))

    def decode(self, action: Any, xp: Any = np) -> Any:
        """A batch that the environment accepts: offset by `start`, or clipped to the bounds."""
        if self._joint:
            action = xp.stack(xp.unravel_index(action, self._sizes), -1)
        if "items" not in self._space:
            return self._entries[0].decode(action, xp)
        ends = np.cumsum([entry.width for entry in self._entries[:-1]], dtype=int)
        pieces = xp.split(action.reshape(len(action), -1), ends, axis=1)
        decoded = (entry.decode(x, xp) for entry, x in zip(self._entries, pieces, strict=True))
        return nest(self._space, lambda _: next(decoded))

    def decode_each(self, action: np.ndarray) -> Any:
        """Like `decode`, as a sequence of single actions."""
        return _rows(self.decode(action))

    def placeholder(self, rows: int, action_mask: np.ndarray | None = None) -> np.ndarray:
        """An agent's actions that are all zero, or else the first that are legal."""
        shape = rows, *self.spec.shape
        if action_mask is None or not isinstance(self.spec, Discrete):
            return np.zeros(shape, self.spec.dtype)
        firsts = [piece.argmax(-1) for piece in self.spec.by_factor(action_mask)]
        return np.stack(firsts, -1).reshape(shape)


class _Entry:
    """One array of an action, for which the agent gives `width` choices, or else real numbers."""

    def __init__(self, leaf: Description, is_real: bool) -> None:
        self._leaf, self._is_real, self._dtype = leaf, is_real, np.dtype(leaf["dtype"])
        if leaf["type"] == "Box":
            self.bounds = np.array([leaf["low"], leaf["high"]])
        elif is_real:
            self.bounds = np.outer([-1.0, 1.0], np.ones(sum(leaf["sizes"])))
        self.width = self.bounds.shape[1] if is_real else len(leaf["sizes"])

    def decode(self, x: Any, xp: Any) -> Any:
        leaf = self._leaf
        if leaf["type"] == "Box":
            bounds = self.bounds if xp is np else _within_float32(self.bounds)
            x = xp.where(x == x, x, 0).clip(bounds[0], bounds[1])
            x = x if self._dtype.kind == "f" else xp.round(x)
        else:
            if self._is_real:
                scores = Discrete(tuple(leaf["sizes"])).by_factor(x)
                x = xp.stack([piece.argmax(-1) for piece in scores], -1)
            if any(leaf["start"]):
                x = x + xp.asarray(leaf["start"])
        dtype = self._dtype if xp is np else jax.dtypes.canonicalize_dtype(self._dtype)
        return x.reshape(len(x), *leaf["shape"]).astype(dtype)


@np.errstate(over="ignore")
def _within_float32(bounds: np.ndarray) -> np.ndarray:
    """Rounded inwards, so that a clipped action is still in a float64 space."""
    low, high = bounds.astype(np.float32)
    low = np.where(low < bounds[0], np.nextafter(low, np.inf), low)
    return np.stack([low, np.where(high > bounds[1], np.nextafter(high, -np.inf), high)])


def _rows(batch: Any) -> Any:
    if isinstance(batch, dict):
        return [dict(zip(batch, row, strict=True)) for row in _rows(tuple(batch.values()))]
    if isinstance(batch, tuple):
        return list(zip(*map(_rows, batch), strict=True))
    return batch
