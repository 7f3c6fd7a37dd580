"""Learn from images that are moved by a few pixels, so that none can be learnt by heart.

Shift only the image that predicts. The target's stays as it was seen, which keeps the shift's
noise out of the target.
Yarats, Kostrikov and Fergus (2021); Hansen, Su and Wang (2021).
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book import masked
from jaxrl_book.core.spec import Observation, Spec
from jaxrl_book.core.stream import Batch
from jaxrl_book.errors import InputError

__all__ = ["shifted"]


def check(spec: Spec, most: int) -> None:
    if not most:
        return
    if not (sides := [part.shortest_side for part in spec.parts if part.is_image]):
        raise InputError("random_shift is for images, and this environment shows none; set it to 0")
    if most >= min(sides):
        raise InputError(f"random_shift ({most}) must be less than the image's side ({min(sides)})")


def shifted(
    batch: Batch, spec: Spec, most: int, key: jax.Array, axis_name: str | None = None
) -> Batch:
    """The batch, with the first images of each window moved together.

    Args:
        batch: `[T + 1, B]`.
        spec: Says which arrays are images.
        most: The most pixels to move each way.
        key: A random key, which is still good for other uses.
        axis_name: The name of the devices that share the batch, or None.

    Examples:
        >>> import jaxrl_book as jrl
        >>> spec, x = jrl.env_spec("Breakout-MinAtar"), jnp.arange(400.0).reshape(1, 10, 10, 4)
        >>> batch = jrl.Batch.from_transitions(x, [0], [0.0], x, [False])
        >>> obs = shifted(batch, spec, 4, jax.random.key(0)).trajectory.timestep.obs
        >>> print((obs[0] == x).all(), (obs[1] == x).all())
        False True
    """
    if not most:
        return batch
    keys = masked.row_keys(jax.random.fold_in(key, 99), len(batch.weight), axis_name)
    offsets = jax.vmap(lambda key: jax.random.randint(key, (2,), -most, most + 1, jnp.int32))(keys)

    def shift(part: Observation, x: Any) -> Any:
        if not part.is_image:
            return x
        first = jax.vmap(functools.partial(_moved, part, most))(x[0], offsets)
        return jnp.concatenate([first[None], x[1:]])

    timestep = batch.trajectory.timestep
    timestep = timestep.replace(obs=jax.tree.map(shift, spec.observation, timestep.obs))
    return batch.replace(trajectory=batch.trajectory.replace(timestep=timestep))


def _moved(part: Observation, most: int, image: jax.Array, offset: jax.Array) -> jax.Array:
    """Its edge is repeated into the gap. Padding with the edge would take XLA far longer."""
    down, across = (0, 1) if part.layout == "channels_last" else (1, 2)
    height, width = image.shape[down], image.shape[across]
    image = jnp.take(image, jnp.arange(height) + offset[0], down, mode="clip")
    padded = jnp.pad(image, [(most, most) if axis == across else (0, 0) for axis in range(3)])
    moved = jax.lax.dynamic_slice_in_dim(padded, most + offset[1], width, across)
    column = jnp.arange(width).reshape(-1, *[1] * (2 - across)) + offset[1]
    left, right = (jax.lax.index_in_dim(image, at, across) for at in (0, -1))
    return jnp.where(column < 0, left, jnp.where(column < width, moved, right))
