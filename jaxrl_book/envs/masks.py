"""Action masks: where they come from, which shapes fit, and how they become one row of booleans."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxrl_book.envs.actions import choice_sizes
from jaxrl_book.envs.infos import MASK
from jaxrl_book.envs.nesting import Description, leaves_of
from jaxrl_book.errors import InputError

PLACES = {
    "observation": f"the observation's {MASK!r}",
    "info": f"info[{MASK!r}]",
    "method": "action_masks()",
}


def choose(action: Description, offered: Mapping[str, Any]) -> tuple[str, bool]:
    """The first place whose mask fits, and whether that is a table of the joint actions."""
    sizes, reasons = choice_sizes(action), []
    for place, mask in offered.items():
        try:
            if not sizes:
                raise InputError("a mask needs actions that are all choices, with no Box")
            shapes = tuple(map(np.shape, _pieces(action, mask, False)))
            if shapes == (sizes,) and math.prod(sizes) != sum(sizes):
                return place, True
            _require_fit(sizes, shapes)
            return place, False
        except InputError as error:
            reasons.append(f"{PLACES[place]} cannot be used: {error}")
    raise InputError(f"{'; '.join(reasons)}. To ignore it, give --no-action-masks.")


def flatten(action: Description, sizes: tuple[int, ...], mask: Any, is_batch: bool, xp: Any) -> Any:
    """[batch, sum of the `sizes`], from a batch of masks or from one."""
    pieces = [xp.asarray(x) for x in _pieces(action, mask, is_batch)]
    pieces = pieces if is_batch else [x[None] for x in pieces]
    _require_fit(sizes, tuple(x.shape[1:] for x in pieces))
    flat = xp.concatenate([x.reshape(len(x), -1) for x in pieces], 1)
    if flat.dtype == bool:
        return flat
    # A mask to add to logits has 0 for what is legal, and would be read the wrong way round.
    if flat.dtype.kind not in "iuf" or (xp is np and not (flat >= 0).all()):
        raise InputError(f"an action mask must hold booleans, or zeros and ones, not {mask!r:.60}")
    return flat != 0


def _pieces(action: Description, mask: Any, is_batch: bool) -> list[Any]:
    """A mask is one array, or is nested as the actions are, or has an array for each factor."""
    items = dict(action.get("items", ()))
    if action["type"] == "Dict" and isinstance(mask, Mapping) and mask.keys() == items.keys():
        return [x for key, item in items.items() for x in _pieces(item, mask[key], is_batch)]
    is_sequence = isinstance(mask, tuple) or (isinstance(mask, list) and not is_batch)
    if action["type"] != "Dict" and is_sequence and not all(map(_is_number, mask)):
        spaces = items.values() if len(items) == len(mask) else [action] * len(mask)
        return [x for pair in zip(spaces, mask, strict=True) for x in _pieces(*pair, is_batch)]
    # Equal Dicts may differ in order, so the order of a flat mask would be a guess.
    if items and any(isinstance(key, str) for path, _ in leaves_of(action) for key in path):
        raise InputError("the mask of a Dict of actions must be a dictionary with the same keys")
    return [mask]


def _is_number(x: Any) -> bool:
    return np.isscalar(x) or getattr(x, "shape", None) == ()


@functools.cache
def _require_fit(sizes: tuple[int, ...], shapes: tuple[tuple[int, ...], ...]) -> None:
    """An entry for each option. With several choices, no row of the mask may end inside one."""
    rows = []
    for shape in shapes:
        *outer, length = [n for n in shape if n != 1] or [1]
        rows += [length] * math.prod(outer)
    is_aligned = len(sizes) == 1 or set(np.cumsum(rows)) <= set(np.cumsum(sizes))
    if sum(rows) != sum(sizes) or not is_aligned:
        needed = " + ".join(map(str, sizes))
        given = " and ".join(map(str, shapes))
        raise InputError(f"an action mask needs {needed} entries, but has shape {given}")
