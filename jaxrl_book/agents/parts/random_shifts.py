"""Learn from pictures that are moved by a few pixels, so that none can be learnt by heart.

Shift only the picture that predicts. The target's stays as it was seen, which keeps the shift's
noise out of the target.
Yarats, Kostrikov and Fergus (2021); Hansen, Su and Wang (2021).
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book import masked
from jaxrl_book.core.spec import Observation, Spec
from jaxrl_book.errors import InputError
from jaxrl_book.settings import Settings, setting

__all__ = ["Fields", "shifted"]


class Fields(Settings):
    random_shift: int = setting(
        0, "Move each replayed picture by up to this many pixels each way.", at_least=0
    )


def check(agent: Fields, spec: Spec) -> None:
    if not agent.random_shift:
        return
    if not (sides := [part.shortest_side for part in spec.parts if part.is_image]):
        raise InputError("random_shift is for images, and this environment shows none; set it to 0")
    if agent.random_shift >= min(sides):
        raise InputError(
            f"random_shift ({agent.random_shift}) must be less than the image's side ({min(sides)})"
        )


def shifted(
    agent: Fields, spec: Spec, obs: Any, key: jax.Array, axis_name: str | None = None
) -> Any:
    """`obs` is [B, ...]. The images of a row move together. `key` is still good for other uses."""
    if not (most := agent.random_shift):
        return obs

    def draw(key: jax.Array) -> jax.Array:
        return jax.random.randint(key, (2,), -most, most + 1)

    def shift(part: Observation, x: Any) -> Any:
        return jax.vmap(functools.partial(_moved, part, most))(x, offsets) if part.is_image else x

    rows = len(jax.tree.leaves(obs)[0])
    offsets = jax.vmap(draw)(masked.row_keys(jax.random.fold_in(key, 99), rows, axis_name))
    return jax.tree.map(shift, spec.observation, obs)


def _moved(part: Observation, most: int, image: jax.Array, offset: jax.Array) -> jax.Array:
    """Its edge is repeated into the gap."""
    channels = 2 if part.layout == "channels_last" else 0
    margins: list[Any] = [(most, most)] * 2
    corner: list[Any] = [*(most + offset)]
    margins.insert(channels, (0, 0))
    corner.insert(channels, 0)
    return jax.lax.dynamic_slice(jnp.pad(image, margins, "edge"), corner, image.shape)
