"""Translate between an environment's spaces and the arrays that agents work with.

Spaces are first described as plain data, so that a run folder can hold them and a saved agent can
act without its environment. Agents see each image as an array of its own, and everything else as
one float vector in which choices are one-hot.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from jaxrl_book.core.spec import Entry, Observation, Spec
from jaxrl_book.envs import images, masks
from jaxrl_book.envs.actions import Actions, as_choices
from jaxrl_book.envs.nesting import Description, Path, leaves_of, name_of, split
from jaxrl_book.errors import InputError

_SUPPORTED = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")


def describe(space: Any, role: str, path: Path = ()) -> Description:
    """A gymnasium or gymnax space as JSON-ready data. `role` is "observation" or "action"."""
    name = name_of(path, f"{role}_space")
    kind = next((c.__name__ for c in type(space).__mro__ if c.__name__ in _SUPPORTED), None)
    if kind is None:
        raise InputError(
            f"{name} is a {type(space).__name__}, which is not supported. Wrap the environment so "
            f"that it has only gymnasium's {', '.join(_SUPPORTED)}."
        )
    if kind in ("Dict", "Tuple"):
        items = dict(space.spaces if kind == "Dict" else enumerate(space.spaces))
        is_read = kind == "Dict" and role == "observation"
        text = [key for key, item in items.items() if is_read and _is_text(item)]
        # Equal Dicts may differ in order, which must not change what an action means.
        keys = sorted(items) if role == "action" else [key for key in items if key not in text]
        described = [[key, describe(items[key], role, (*path, key))] for key in keys]
        description = {"type": kind, "items": described} | ({"text": text} if text else {})
        if not leaves_of(description) and (role == "action" or not path):
            raise InputError(f"{name} has no entry that holds numbers")
        return description
    shape = [int(size) for size in np.atleast_1d(space.shape)]
    description = {"type": kind, "shape": shape, "dtype": np.dtype(space.dtype).name}
    if kind in ("Discrete", "MultiDiscrete"):
        sizes = np.ravel(space.n if kind == "Discrete" else space.nvec)
        start = np.ravel(getattr(space, "start", 0 * sizes))
        return description | {"sizes": sizes.tolist(), "start": start.tolist()}
    if kind == "MultiBinary" and role == "action":
        return description | {"sizes": [2] * math.prod(shape), "start": [0] * math.prod(shape)}
    if kind == "Box" and role == "observation":
        return description | images.describe(space, shape)
    if kind == "Box":
        for bound in ("low", "high"):
            values = np.broadcast_to(getattr(space, bound), shape)
            description[bound] = values.astype(float).ravel().tolist()
    return description


@dataclasses.dataclass(frozen=True)
class Codec:
    """`encode`, `encode_mask` and `decode` take batches, as NumPy or as JAX arrays.

    `keep` hides all but some entries of the vector. `frames` marks an Atari frame stack. `masks`
    says where action masks come from. With `joint`, they are tables over several choices, which
    agents then make as one. With `refuses_masks`, there was none, and a late one is an error.
    """

    observation: Description
    action: Description
    time_limit: int | None = None
    keep: list[int] | None = None
    frames: bool = False
    masks: str | None = None
    joint: bool = False
    refuses_masks: bool = False

    @classmethod
    def of(cls, observation_space: Any, action_space: Any, time_limit: int | None) -> "Codec":
        observation = describe(observation_space, "observation")
        return cls(observation, describe(action_space, "action"), time_limit)

    def with_masks(self, offered: Mapping[str, Any]) -> "Codec":
        """Reading the first that fits of the `offered` masks, of which there is one by place."""
        action = as_choices(self.action)
        place, joint = masks.choose(action, offered)
        return dataclasses.replace(self, action=action, masks=place, joint=joint)

    @cached_property
    def spec(self) -> Spec:
        example = self.encode_leaves([_example(leaf) for _, leaf, _, _ in self._leaves])
        arrays = example if isinstance(example, tuple) else (example,)
        parts = [Observation(x.shape[1:], x.dtype.name) for x in arrays]
        for index, leaf in enumerate(leaf for _, leaf, _, is_image in self._leaves if is_image):
            layout: Any = "frames" if self.frames else images.layout_of(leaf)
            parts[index] = dataclasses.replace(parts[index], layout=layout, scale=leaf.get("scale"))
        observation = tuple(parts) if len(parts) > 1 else parts[0]
        has_mask = self.masks is not None
        return Spec(observation, self.actions.spec, self.time_limit, has_mask, self._entries())

    @cached_property
    def actions(self) -> Actions:
        return Actions(self.action, self.joint)

    def read_like(self, trained: "Codec") -> "Codec":
        """With the `trained` run's order of Dict entries, and its reading of images."""
        return dataclasses.replace(self, observation=_like(self.observation, trained.observation))

    def rows_in(self, obs: Any) -> int | None:
        """How many observations `obs` holds, if it is a batch."""
        shapes = [np.shape(x) for x in split(self.observation, obs)]
        rows = shapes[0][:1]
        fits = shapes == [rows + shape for _, _, shape, _ in self._leaves]
        return rows[0] if rows and rows[0] and fits else None

    def encode(self, obs: Any, xp: Any = np) -> Any:
        return self.encode_leaves(split(self.observation, obs), xp)

    def encode_each(self, observations: Sequence[Any]) -> Any:
        """Like `encode`, for a list of single observations."""
        if shape := self.plain_shape:  # the usual case, at half the cost
            batch = _numbers("obs", observations, shape)
            return batch.astype(np.float32) if batch.shape[1:] == shape else self.encode(batch)
        rows = [split(self.observation, obs) for obs in observations]
        return self.encode_leaves(list(zip(*rows, strict=True)))

    def encode_leaves(self, leaves: Sequence[Any], xp: Any = np) -> Any:
        """From a batch of each array inside the observation."""
        parts, vectors = [], []
        for (name, leaf, shape, is_image), x in zip(self._leaves, leaves, strict=True):
            x = _numbers(name, x, shape) if xp is np else _traced(name, x)
            if x.shape[1:] != shape and (is_image or not _is_reshaped(x.shape[1:], shape)):
                raise InputError(f"{name} has shape {x.shape[1:]}, but its space says {shape}")
            if is_image:
                parts.append(images.encode(leaf, x, xp, name))
            elif "sizes" in leaf:
                vectors += _one_hot(name, leaf, x.reshape(len(x), -1), xp)
            else:
                vectors.append(x.reshape(len(x), math.prod(shape)).astype(np.float32))
        if vectors:
            vector = vectors[0] if len(vectors) == 1 else xp.concatenate(vectors, axis=1)
            parts.append(vector if self.keep is None else vector[:, np.array(self.keep)])
        return tuple(parts) if len(parts) > 1 else parts[0]

    def encode_mask(self, mask: Any, xp: Any = np, is_batch: bool = True) -> Any:
        """[batch, options], with the choices' masks end to end."""
        return masks.flatten(self.action, self.spec.discrete().factors, mask, is_batch, xp)

    def encode_each_mask(self, each: Sequence[Any]) -> np.ndarray:
        """Like `encode_mask`, for a list of single masks, where None allows everything."""
        legal = np.ones((len(each), sum(self.spec.discrete().factors)), bool)
        for row, mask in enumerate(each):
            if mask is not None:
                legal[row] = self.encode_mask(mask, is_batch=False)
        return legal

    def decode(self, action: Any, xp: Any = np) -> Any:
        return self.actions.decode(action, xp)

    @cached_property
    def _leaves(self) -> list[tuple[str, Description, tuple[int, ...], bool]]:
        """Of each array in the observation: name, description, shape, and if it is an image."""
        return [
            (name_of(path), leaf, tuple(leaf["shape"]), _is_image(leaf))
            for path, leaf in leaves_of(self.observation)
        ]

    @cached_property
    def plain_shape(self) -> tuple[int, ...] | None:
        """The observation's shape, if it is a vector that agents see as it is."""
        space = self.observation
        is_plain = space["type"] == "Box" and len(space["shape"]) == 1 and self.keep is None
        return tuple(space["shape"]) if is_plain else None

    def _entries(self) -> tuple[Entry, ...]:
        if "items" not in self.observation:
            return ()
        leaves = leaves_of(self.observation)
        entries, vector, image, start = [], sum(_is_image(leaf) for _, leaf in leaves), 0, 0
        for path, leaf in leaves:
            if _is_image(leaf):
                entries.append(Entry(path, image))
                image += 1
            else:
                entries.append(Entry(path, vector, start, _encoded_shape(leaf)))
                start += math.prod(_encoded_shape(leaf))
        return tuple(entries)


def _is_text(space: Any) -> bool:
    """gymnasium's Text, and spaces of one's own such as MiniGrid's mission."""
    return getattr(getattr(space, "dtype", None), "kind", None) == "U"


def _is_image(leaf: Description) -> bool:
    return images.axes_of(leaf) != images.FLAT


def _encoded_shape(leaf: Description) -> tuple[int, ...]:
    return (sum(leaf["sizes"]),) if "sizes" in leaf else tuple(leaf["shape"])


def _example(leaf: Description) -> np.ndarray:
    shape = 1, *leaf["shape"]
    return np.reshape(leaf["start"], shape) if "start" in leaf else np.zeros(shape, leaf["dtype"])


def _like(now: Description, then: Description, path: Path = ()) -> Description:
    if "items" in now and "items" in then:
        here, there = dict(now["items"]), dict(then["items"])
        if here.keys() != there.keys():
            raise InputError(
                f"{name_of(path)} has the entries {[*here]}, but the run was trained on {[*there]}"
            )
        return now | {"items": [[k, _like(here[k], there[k], (*path, k))] for k in there]}
    if path:  # entries that differ could still add up to a vector of the same length
        shapes, wanted = ([_encoded_shape(leaf) for _, leaf in leaves_of(x)] for x in (now, then))
        if [*map(math.prod, shapes)] != [*map(math.prod, wanted)]:
            raise InputError(
                f"{name_of(path)} has shape {shapes[0]}, but the run was trained on {wanted[0]}"
            )
    if "axes" in now and now["shape"] == then.get("shape"):
        return now | {"axes": images.axes_of(then), "scale": then.get("scale")}
    return now


def _numbers(name: str, batch: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        x = np.asarray(batch)
        x = np.array(x.tolist()) if x.dtype == object else x
    except ValueError:
        raise InputError(f"{name} does not always have its space's shape, {shape}") from None
    if x.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers of shape {shape}, not {x.ravel().tolist()!r:.60}")
    return x


def _traced(name: str, batch: Any) -> Any:
    if not hasattr(batch, "shape"):
        raise InputError(f"{name} must be an array, not a {type(batch).__name__}")
    return batch


def _is_reshaped(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether they differ only by spare axes or by flattening, which leave the order alone."""
    a, b = ([n for n in each if n != 1] for each in (shape, wanted))
    return math.prod(a) == math.prod(b) and (a == b or min(len(a), len(b)) == 1)


def _one_hot(name: str, leaf: Description, x: Any, xp: Any) -> list[Any]:
    vectors = []
    for i, (start, size) in enumerate(zip(leaf["start"], leaf["sizes"], strict=True)):
        hot = x[:, i, None] == start + xp.arange(size)
        known = hot.any(1, keepdims=True)
        if xp is np and not known.all():
            wrong, last = x[known.argmin(), i], start + size - 1
            raise InputError(f"{name} holds {wrong}, but its space has {start} to {last}")
        # Compiled code cannot raise, but the learner stops at a NaN.
        vectors.append((hot if xp is np else xp.where(known, hot, np.nan)).astype(np.float32))
    return vectors
