"""Store the newest frame of each stack, and rebuild the stack when it is sampled."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_book.core.spec import Observation, Spec
from jaxrl_book.replay.ring import read


def history(spec: Spec) -> int:
    """How many earlier rows an observation is rebuilt from."""
    return max(part.shape[0] - 1 if part.layout == "frames" else 0 for part in spec.parts)


def strip(spec: Spec, obs: Any) -> Any:
    def newest(part: Observation, x: jax.Array) -> jax.Array:
        return x[..., -1, :, :] if part.layout == "frames" else x

    return jax.tree.map(newest, spec.observation, obs)


def rebuild(spec: Spec, stored: Any, first: jax.Array, stream: jax.Array, row: jax.Array) -> Any:
    """The observations at `row`. A stack stops going back at its episode's first frame."""

    def observation(part: Observation, x: jax.Array) -> jax.Array:
        if part.layout != "frames":
            return read(x, stream, row)
        sources = [row]
        for _ in range(part.shape[0] - 1):
            sources.insert(0, sources[0] - 1 + read(first, stream, sources[0]))
        return read(x, stream[..., None], jnp.stack(sources, axis=-1))

    return jax.tree.map(observation, spec.observation, stored)
