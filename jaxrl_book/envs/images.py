"""Which `Box` is an image, which of its axes is which, and what its values are divided by.

Axes are letters: Height, Width, Channels, and a Stack of frames. `flat` is no image.
"""

from typing import Any

import numpy as np

from jaxrl_book.envs.nesting import Description
from jaxrl_book.errors import InputError

FLAT = "flat"
_SMALLEST_SIDE, _LARGE_SIDE, _LARGEST_SCALE = 3, 36, 2**16


def describe(box: Any, shape: list[int]) -> Description:
    """The entries of a description that say how to read it. A run saves them."""
    if len(shape) < 2:
        return {}
    dtype, low, high = np.dtype(box.dtype), float(np.min(box.low)), float(np.max(box.high))
    bound = max(abs(low), abs(high))
    if dtype == np.uint8:
        is_scaled = 0 < high < 255
    else:  # the bounds of floats are often loose, and say nothing of their size
        is_scaled = 1 < bound <= _LARGEST_SCALE if dtype.kind in "iu" else (low, high) == (0, 255)
    return {"axes": _guess(shape, dtype.name), "scale": bound if is_scaled else None}


def axes_of(description: Description) -> str:
    return description.get("axes", FLAT)


def checked_axes(text: str) -> str:
    if text.lower() == FLAT:
        return FLAT
    axes = text.upper()
    if not (axes.count("H") == axes.count("W") == 1 and set(axes) <= set("SCHW")):
        raise InputError(f"obs_axes takes flat, or letters such as HWC, CHW or SCHW, not {text!r}")
    return axes


def layout_of(description: Description) -> str:
    return "channels_first" if axes_of(description) == "CHW" else "channels_last"


def encode(description: Description, x: Any, xp: Any, name: str) -> Any:
    """A batch with three axes each. A stack joins the channels."""
    if xp is np and description["dtype"] == "uint8" != x.dtype:
        # Casting would wrap these round, or turn an image scaled to 0 to 1 black.
        wrong = ~((x >= 0) & (x < 256)) | ((x.max() <= 1) & (x % 1 > 0))
        if wrong.any():
            raise InputError(f"{name} holds {x[wrong][0]}, but its space has bytes, from 0 to 255")
    x = xp.asarray(x, np.uint8 if description["dtype"] == "uint8" else np.float32)
    if (axes := axes_of(description)) in ("CHW", "HWC"):
        return x
    x = xp.moveaxis(x, (1 + axes.index("H"), 1 + axes.index("W")), (1, 2))
    return x.reshape(*x.shape[:3], -1)


def in_words(description: Description) -> str:
    axes, shape = axes_of(description), description["shape"]
    if axes == FLAT:
        return f"{tuple(shape)} is read as a flat vector"
    height, width = (shape[axes.index(letter)] for letter in "HW")
    scale = description.get("scale") or (255 if description["dtype"] == "uint8" else 1)
    size = f"{height} x {width} x {np.prod(shape) // (height * width)}"
    words = f"{tuple(shape)} is read as {axes}, an image of {size}"
    return words if scale == 1 else f"{words}, divided by {scale:g}"


def push_frame(stack: Any, frame: Any, first: Any, xp: Any = np) -> Any:
    """`stack` [B, depth, H, W] after one more `frame` [B, 1, H, W], which fills it if `first`."""
    shifted = xp.concatenate([stack[:, 1:], frame], axis=1)
    if xp is not np:
        return xp.where(first[:, None, None, None], frame, shifted)
    shifted[first] = frame[first]  # `where` would pass over every pixel again
    return shifted


def _guess(shape: list[int], dtype: str) -> str:
    """Two equal neighbours are the sides. Failing that, the shorter end is the channels."""
    candidates = ["HW"] if len(shape) == 2 else []
    if len(shape) in (3, 4):
        a, b, c = shape[-3:]
        by_length = "CHW" if a < c else "HWC"
        by_square = "HWC" if a == b != c else "CHW" if a != b == c else by_length
        stack = "S" if len(shape) == 4 else ""
        candidates = [stack + by_square, stack + by_length]
    least = _LARGE_SIDE if len(shape) == 2 and dtype != "uint8" else _SMALLEST_SIDE
    for axes in candidates:
        if min(shape[axes.index(letter)] for letter in "HW") >= least:
            return axes
    return FLAT
