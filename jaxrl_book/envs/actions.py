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
        leaves = [leaf for _, leaf in leaves_of(space)]
        self.spec: Discrete | Continuous
        if self._sizes:
            is_one = joint or space["type"] == "Discrete"
            self.spec = Discrete(math.prod(self._sizes) if is_one else self._sizes)
            widths = [len(leaf["sizes"]) for leaf in leaves]
        else:
            lows, highs = zip(*map(_bounds, leaves), strict=True)
            self.spec = Continuous(sum(lows, ()), sum(highs, ()))
            widths = [len(low) for low in lows]
        ends = np.cumsum(widths).tolist()
        self._slices = [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]

    def decode(self, action: Any, xp: Any = np) -> Any:
        """A batch that the environment accepts: offset by `start`, or clipped to the bounds."""
        if self._joint:
            action = xp.stack(xp.unravel_index(action, self._sizes), -1)
        action, slices = action.reshape(len(action), -1), iter(self._slices)
        return nest(self._space, lambda leaf: self._entry(leaf, action[:, next(slices)], xp))

    def decode_each(self, action: np.ndarray) -> Any:
        """Like `decode`, as a sequence of single actions."""
        return _rows(self.decode(action))

    def mildest(self, rows: int, action_mask: np.ndarray | None) -> np.ndarray:
        """An agent's actions that are all zero, or else the first that are legal."""
        shape = rows, *self.spec.shape
        if action_mask is None or not isinstance(self.spec, Discrete):
            return np.zeros(shape, self.spec.dtype)
        firsts = [piece.argmax(-1) for piece in self.spec.by_factor(action_mask)]
        return np.stack(firsts, -1).reshape(shape)

    def _entry(self, leaf: Description, x: Any, xp: Any) -> Any:
        dtype = np.dtype(
            leaf["dtype"] if xp is np else jax.dtypes.canonicalize_dtype(leaf["dtype"])
        )
        if leaf["type"] == "Box":
            bounds = (leaf["low"], leaf["high"]) if xp is np else _within_float32(leaf)
            x = xp.clip(xp.where(x == x, x, 0), *bounds)
            x = x if dtype.kind == "f" else xp.round(x)
        else:
            if not self._sizes:
                scores = Discrete(tuple(leaf["sizes"])).by_factor(x)
                x = xp.stack([piece.argmax(-1) for piece in scores], -1)
            if any(leaf["start"]):
                x = x + xp.asarray(leaf["start"])
        return x.reshape(len(x), *leaf["shape"]).astype(dtype)


def _bounds(leaf: Description) -> tuple[tuple[float, ...], tuple[float, ...]]:
    if leaf["type"] == "Box":
        return tuple(leaf["low"]), tuple(leaf["high"])
    options = sum(leaf["sizes"])
    return (-1.0,) * options, (1.0,) * options


@np.errstate(over="ignore")
def _within_float32(box: Description) -> tuple[np.ndarray, np.ndarray]:
    """The bounds, rounded inwards, so that a clipped action is still in a float64 space."""
    low, high = np.array(box["low"], np.float32), np.array(box["high"], np.float32)
    low = np.where(low < np.array(box["low"]), np.nextafter(low, np.inf), low)
    return low, np.where(high > np.array(box["high"]), np.nextafter(high, -np.inf), high)


def _rows(batch: Any) -> Any:
    if isinstance(batch, dict):
        return [dict(zip(batch, row, strict=True)) for row in _rows(tuple(batch.values()))]
    if isinstance(batch, tuple):
        return list(zip(*map(_rows, batch), strict=True))
    return batch
