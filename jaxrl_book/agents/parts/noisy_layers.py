"""Explore by shaking the weights of every dense layer, by amounts that are learnt.

    weight = mean + deviation * f(its input's noise) f(its output's noise),  f(x) = sign(x) sqrt|x|

The network itself knows nothing of the noise: `draw` gives it ordinary parameters, and without that
it runs on the means. Fortunato et al. (2018).
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import traverse_util

from jaxrl_book.backend.elementwise import computed_once

__all__ = ["draw", "with_deviations"]


def with_deviations(params: Any, size: Any) -> Any:
    """The parameters, with a deviation for each weight of a dense layer under "noise".

    Args:
        params: A network's.
        size: A deviation starts at this over the root of its layer's inputs.

    Examples:
        >>> noisy = with_deviations({"layer": {"kernel": jnp.zeros((4, 1))}}, size=0.5)
        >>> print(noisy["noise"]["layer"]["kernel"].ravel())
        [0.25 0.25 0.25 0.25]
    """
    weights = traverse_util.flatten_dict(params)
    dense = {path[:-1]: x for path, x in weights.items() if path[-1] == "kernel" and x.ndim == 2}
    deviations = {
        path: jnp.full(x.shape, size / len(dense[path[:-1]]) ** 0.5, x.dtype)
        for path, x in weights.items()
        if path[:-1] in dense and path[-1] in ("kernel", "bias")
    }
    return params | {"noise": traverse_util.unflatten_dict(deviations)}


def draw(params: Any, key: jax.Array) -> Any:
    """One sample of the parameters, to be used for a whole batch.

    Args:
        params: From `with_deviations`.
        key: A random key.

    Examples:
        >>> noisy = with_deviations({"layer": {"kernel": jnp.zeros((4, 1))}}, size=0.5)
        >>> print(draw(noisy, jax.random.key(0))["layer"]["kernel"].all())
        True
    """
    weights = traverse_util.flatten_dict(params)
    deviations = traverse_util.flatten_dict(params["noise"])
    kernels = sorted(path for path in deviations if path[-1] == "kernel")
    sizes = [size for path in kernels for size in deviations[path].shape]
    noise = jax.random.normal(key, (sum(sizes),), weights[kernels[0]].dtype)
    noise = computed_once(jnp.sign(noise) * jnp.sqrt(jnp.abs(noise)))
    pieces = jax.lax.split(noise, sizes)
    for path, of_inputs, of_outputs in zip(kernels, pieces[::2], pieces[1::2], strict=True):
        weights[path] = weights[path] + deviations[path] * jnp.outer(of_inputs, of_outputs)
        if (bias := (*path[:-1], "bias")) in deviations:
            weights[bias] = weights[bias] + deviations[bias] * of_outputs
    return traverse_util.unflatten_dict(weights)
