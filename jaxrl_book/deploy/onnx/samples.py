"""Inputs to try a policy on, drawn from a run's spaces. They need no environment."""

import math
from collections.abc import Iterator

import jax
import numpy as np

from jaxrl_book.core.moments import Moments
from jaxrl_book.core.state import Policy
from jaxrl_book.deploy.onnx.policy import named_leaves
from jaxrl_book.envs import images
from jaxrl_book.envs.infos import MASK
from jaxrl_book.envs.nesting import Description, leaves_of
from jaxrl_book.envs.spaces import Codec


def sample_inputs(
    codec: Codec, policy: Policy, steps: int, rows: int, rng: np.random.Generator
) -> Iterator[dict[str, np.ndarray]]:
    """Sets of all that a file might take but `memory`, each array as [steps, rows, ...].

    A run does not keep its observations' bounds, and a network may rely on them, as a root does.
    So each set keeps to a narrower range than the one before.
    """
    vectors = _vectors(codec, policy, (steps, rows), rng)
    for narrowed in (vectors, np.abs(vectors), rng.uniform(0.5, 1, vectors.shape)):
        yield _inputs(codec, narrowed, rng)


def _inputs(codec: Codec, vector: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    inputs, leading = {}, vector.shape[:2]
    names = named_leaves(codec.observation, "obs")
    for name, (path, leaf) in zip(names, leaves_of(codec.observation), strict=True):
        shape = *leading, *leaf["shape"]
        if images.axes_of(leaf) != images.FLAT:
            brightest = leaf.get("scale") or (255 if leaf["dtype"] == "uint8" else 1)
            is_lit = rng.random(shape) < rng.random(leading + (1,) * len(leaf["shape"]))
            x = brightest * rng.random(shape) * is_lit
        else:
            width = sum(leaf["sizes"]) if "sizes" in leaf else math.prod(leaf["shape"])
            x, vector = vector[..., :width], vector[..., width:]
        if "sizes" in leaf:
            x = leaf["start"] + rng.integers(0, leaf["sizes"], (*leading, len(leaf["sizes"])))
        elif _holds_flags(leaf) or (codec.masks == "observation" and path[0] == MASK):
            x = rng.integers(0, 2, shape)
        inputs[name] = _as_type(x.reshape(shape), np.dtype(leaf["dtype"]))
    inputs["first"] = (rng.random(leading) < 0.2) | (np.arange(leading[0]) == 0)[:, None]
    inputs["reward"] = rng.standard_normal(leading, np.float32) * ~inputs["first"]
    if codec.masks in ("info", "method"):
        inputs["action_mask"] = rng.random((*leading, sum(codec.spec.discrete().factors))) < 0.7
    return inputs


def _vectors(
    codec: Codec, policy: Policy, leading: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """All but the images, end to end. Where there is a normaliser, they are like the run's own."""
    leaves = [x for _, x in leaves_of(codec.observation) if images.axes_of(x) == images.FLAT]
    width = sum(sum(x["sizes"]) if "sizes" in x else math.prod(x["shape"]) for x in leaves)
    vectors = rng.normal(size=(*leading, width))
    statistics = jax.tree.leaves(policy.obs_moments, lambda x: isinstance(x, Moments))
    for moments in (x for x in statistics if isinstance(x, Moments) and x.mean.ndim == 1):
        seen = np.arange(width) if codec.keep is None else codec.keep
        deviation = np.sqrt(np.where(moments.variance > 0, moments.variance, 1))
        vectors[..., seen] = np.asarray(moments.mean) + deviation * vectors[..., seen]
    return vectors


def _holds_flags(leaf: Description) -> bool:
    return leaf["type"] == "MultiBinary" or leaf["dtype"] == "bool"


def _as_type(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if x.dtype.kind == "f":
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        x = np.clip(x if dtype.kind == "f" else x.round(), limits.min, limits.max)
    return x.astype(dtype)
