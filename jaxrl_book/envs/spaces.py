"""Translate between an environment's spaces and the arrays that agents work with.

Spaces are first described as plain data, so that a run folder can hold them and a saved agent can
act without its environment. Agents see each image as an array of its own, and everything else as
one float vector in which choices are one-hot.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxrl_book.core.spec import Continuous, Discrete, Entry, Observation, Spec
from jaxrl_book.envs import images, infos
from jaxrl_book.envs.infos import MASK
from jaxrl_book.errors import InputError

Description = dict[str, Any]
Path = tuple[str | int, ...]
_OBSERVATIONS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
_ACTIONS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")


def describe(space: Any, role: str) -> Description:
    """A gymnasium or gymnax space as JSON-ready data. `role` is "observation" or "action"."""
    supported = _ACTIONS if role == "action" else _OBSERVATIONS
    kinds = [base.__name__ for base in type(space).__mro__ if base.__name__ in supported]
    if not kinds:
        raise InputError(
            f"{type(space).__name__} {role} spaces are not supported; use {', '.join(supported)}"
        )
    kind = kinds[0]
    if kind in ("Dict", "Tuple"):
        items = space.spaces.items() if kind == "Dict" else enumerate(space.spaces)
        return {"type": kind, "items": [[key, describe(item, role)] for key, item in items]}
    shape = [int(size) for size in np.atleast_1d(space.shape)]
    description = {"type": kind, "shape": shape, "dtype": np.dtype(space.dtype).name}
    if kind in ("Discrete", "MultiDiscrete"):
        sizes = np.ravel(space.n if kind == "Discrete" else space.nvec)
        start = np.ravel(getattr(space, "start", 0 * sizes))
        return description | {"sizes": sizes.tolist(), "start": start.tolist()}
    if kind == "MultiBinary" and role == "action":
        return description | {"sizes": [2] * math.prod(shape), "start": [0] * math.prod(shape)}
    if kind == "Box" and role == "observation":
        return description | images.first_reading(space, shape)
    if kind == "Box":
        for bound in ("low", "high"):
            values = np.broadcast_to(getattr(space, bound), shape)
            description[bound] = values.astype(float).ravel().tolist()
    return description


@dataclass(frozen=True)
class Codec:
    """`encode` and `decode` take batches, as NumPy or as JAX arrays.

    `keep` hides all but some entries of the vector. `frames` marks an Atari frame stack. `masks`
    says where action masks come from. With `joint`, they are tables over several choices, which
    agents then make as one.
    """

    observation: Description
    action: Description
    time_limit: int | None = None
    keep: list[int] | None = None
    frames: bool = False
    masks: str | None = None
    joint: bool = False

    @cached_property
    def spec(self) -> Spec:
        example = self.encode_leaves([np.zeros((1, *d["shape"]), d["dtype"]) for d in self._leaves])
        pictures = [d for d in self._leaves if _is_image(d)]
        kinds = [
            ("frames" if self.frames else images.layout_of(d), d.get("scale")) for d in pictures
        ]
        arrays = example if isinstance(example, tuple) else (example,)
        parts = tuple(
            Observation(x.shape[1:], x.dtype.name, *kind)  # type: ignore[arg-type]
            for x, kind in zip(arrays, [*kinds, ("vector", None)], strict=False)
        )
        observation, has_mask = parts if len(parts) > 1 else parts[0], self.masks is not None
        return Spec(observation, self._action_spec(), self.time_limit, has_mask, self._entries())

    def split(self, obs: Any) -> list[Any]:
        """The arrays inside a nested observation, in a fixed order."""
        return [leaf for _, leaf in _walk(self.observation, obs)]

    def rows_in(self, leaves: list[np.ndarray]) -> int | None:
        """How many observations these arrays from `split` hold, if they are a batch."""
        rows = leaves[0].shape[:1]
        fits = all(
            x.shape == rows + shape for x, (_, shape, _) in zip(leaves, self._plan, strict=True)
        )
        return rows[0] if rows and rows[0] and fits else None

    def example(self, make: Callable[[Description], Any], space: Description | None = None) -> Any:
        """A nested observation, with `make(description)` for each of its arrays."""
        if "items" not in (space := space or self.observation):
            return make(space)
        items = {key: self.example(make, item) for key, item in space["items"]}
        return items if space["type"] == "Dict" else tuple(items.values())

    def encode(self, obs: Any, xp: Any = np) -> Any:
        return self.encode_leaves(self.split(obs), xp)

    def encode_each(self, observations: list[Any]) -> Any:
        """Like `encode`, for a list of single observations."""
        if self._is_plain_vector:
            x = np.array(observations, np.float32)
            return x if x.shape[1:] == self._plan[0][1] else self.encode_leaves([x])
        columns = zip(*map(self.split, observations), strict=True)
        return self.encode_leaves([np.array(column) for column in columns])

    def encode_leaves(self, leaves: list[Any], xp: Any = np) -> Any:
        parts, vectors = [], []
        for (description, shape, is_image), x in zip(self._plan, leaves, strict=True):
            if x.shape[1:] != shape and (is_image or math.prod(x.shape[1:]) != math.prod(shape)):
                raise InputError(f"obs has shape {x.shape[1:]}, but its space says {shape}")
            if is_image:
                parts.append(images.encode(description, x, xp))
            elif "sizes" in description:
                vectors += _one_hot(description, x.reshape(len(x), -1), xp)
            else:
                vectors.append(x.reshape(len(x), -1))
        if vectors:
            vector = vectors[0] if len(vectors) == 1 else xp.concatenate(vectors, axis=1)
            vector = vector if self.keep is None else vector[:, np.array(self.keep)]
            parts.append(vector.astype(np.float32))
        return tuple(parts) if len(parts) > 1 else parts[0]

    def mask_in(self, batch: Mapping[str, Any], xp: Any = np) -> Any:
        """The action masks in a batch of observations, or of infos."""
        pieces = batch[MASK] if isinstance(batch[MASK], tuple) else (batch[MASK],)
        return xp.concatenate([x.reshape(len(x), -1) != 0 for x in map(xp.asarray, pieces)], 1)

    def masks_of(self, observations: list[Any], fetched: list[Any]) -> np.ndarray:
        """From single observations, or else from what was `fetched`, where None allows all."""
        if self.masks == "observation":
            fetched = [infos.one_mask(obs[MASK]) for obs in observations]
        masks = np.ones((len(fetched), sum(self.spec.discrete().factors)), bool)
        for row, mask in zip(masks, fetched, strict=True):
            if mask is not None:
                if mask.size != row.size:
                    raise InputError(f"an action mask needs {row.size} entries, not {mask.size}")
                row[:] = mask.ravel() != 0
        return masks

    def decode(self, action: Any, xp: Any = np) -> Any:
        """Actions that the environment accepts: offset by `start`, or clipped to the bounds."""
        space = self.action
        if self.joint:
            action = xp.stack(xp.unravel_index(action, space["sizes"]), -1)
        if space["type"] == "Box":
            action = xp.clip(xp.where(action == action, action, 0), *self._bounds)
            action = action if space["dtype"].startswith("float") else xp.round(action)
        elif any(space["start"]):
            action = action.reshape(len(action), -1) + xp.asarray(space["start"])
        action = action.reshape(len(action), *space["shape"])
        return action.astype(space["dtype"]) if xp is np else action

    @cached_property
    def _is_plain_vector(self) -> bool:
        space = self.observation
        return space["type"] == "Box" and len(space["shape"]) == 1 and self.keep is None

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.action["low"]), np.array(self.action["high"])

    @cached_property
    def _leaves(self) -> list[Description]:
        leaves = [description for description, _ in _walk(self.observation, None)]
        if not leaves:
            raise InputError("the observation space is empty")
        return leaves

    @cached_property
    def _plan(self) -> list[tuple[Description, tuple[int, ...], bool]]:
        return [(d, tuple(d["shape"]), _is_image(d)) for d in self._leaves]

    def _action_spec(self) -> Discrete | Continuous:
        if self.action["type"] == "Box":
            return Continuous(tuple(self.action["low"]), tuple(self.action["high"]))
        sizes = tuple(self.action["sizes"])
        return Discrete(
            math.prod(sizes) if self.joint or self.action["type"] == "Discrete" else sizes
        )

    def _entries(self) -> tuple[Entry, ...]:
        if "items" not in self.observation:
            return ()
        entries, vector, picture, start = [], sum(map(_is_image, self._leaves)), 0, 0
        for path, leaf in leaves_of(self.observation):
            if _is_image(leaf):
                entries.append(Entry(path, picture))
                picture += 1
            else:
                shape = (sum(leaf["sizes"]),) if "sizes" in leaf else tuple(leaf["shape"])
                entries.append(Entry(path, vector, start, shape))
                start += math.prod(shape)
        return tuple(entries)


def _walk(description: Description, obs: Any) -> Iterator[tuple[Description, Any]]:
    if "items" not in description:
        yield description, obs
        return
    for key, item in description["items"]:
        if isinstance(obs, Mapping) and key not in obs:
            raise InputError(f"obs has no {key!r}, which its space promises")
        yield from _walk(item, None if obs is None else obs[key])


def leaves_of(space: Description, path: Path = ()) -> list[tuple[Path, Description]]:
    if "items" not in space:
        return [(path, space)]
    return [leaf for key, item in space["items"] for leaf in leaves_of(item, (*path, key))]


def _is_image(description: Description) -> bool:
    return images.axes_of(description) != images.FLAT


def _one_hot(description: Description, x: Any, xp: Any) -> list[Any]:
    vectors = []
    for i, (start, size) in enumerate(zip(description["start"], description["sizes"], strict=True)):
        hot = x[:, i, None] == start + xp.arange(size)
        known = hot.any(1, keepdims=True)
        if xp is np and not known.all():
            wrong = x[known.argmin(), i]
            raise InputError(f"obs holds {wrong}, but its space has {start} to {start + size - 1}")
        # Compiled code cannot raise, but the learner stops at a NaN.
        vectors.append(hot if xp is np else xp.where(known, hot, np.nan))
    return vectors
