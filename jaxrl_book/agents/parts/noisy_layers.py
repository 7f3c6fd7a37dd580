"""Explore by shaking the weights of every dense layer, by amounts that are learnt.

    weight = mean + deviation * f(its input's noise) f(its output's noise),  f(x) = sign(x) sqrt|x|

`Agent.init` puts the deviations in `params["noise"]`. The network itself knows nothing of them:
`draw` gives it ordinary parameters, and without that it runs on the means. Fortunato et al. (2018).
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import traverse_util

from jaxrl_book.core.state import Policy, TrainState
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.losses import Transition
from jaxrl_book.settings import Settings, setting

__all__ = ["Fields", "acting", "draw", "n_step_transition"]


class Fields(Settings):
    noisy_layers: bool = setting(False, "Add learnt noise to the weights of dense layers.")
    weight_noise: float = setting(
        0.5,
        "The noise starts at this over the root of a layer's inputs.",
        above=0,
        needs={"noisy_layers": (True,)},
    )


def with_deviations(agent: Fields, params: Any) -> Any:
    if not agent.noisy_layers:
        return params
    weights = traverse_util.flatten_dict(params)
    dense = {path[:-1]: x for path, x in weights.items() if path[-1] == "kernel" and x.ndim == 2}
    deviations = {
        path: jnp.full(x.shape, agent.weight_noise / len(dense[path[:-1]]) ** 0.5, x.dtype)
        for path, x in weights.items()
        if path[:-1] in dense and path[-1] in ("kernel", "bias")
    }
    return params | {"noise": traverse_util.unflatten_dict(deviations)}


def draw(agent: Fields, params: Any, key: jax.Array) -> Any:
    """One sample of the parameters, to be used for a whole batch."""
    if not agent.noisy_layers or params is None:
        return params
    weights = traverse_util.flatten_dict(params)
    deviations = traverse_util.flatten_dict(params["noise"])
    kernels = sorted(path for path in deviations if path[-1] == "kernel")
    for path, own in zip(kernels, jax.random.split(key, len(kernels)), strict=True):
        inputs, outputs = deviations[path].shape
        noise = jax.random.normal(own, (inputs + outputs,))
        # Otherwise XLA may work the noise out again for every weight.
        noise = jax.lax.optimization_barrier(jnp.sign(noise) * jnp.sqrt(jnp.abs(noise)))
        weights[path] = weights[path] + deviations[path] * jnp.outer(noise[:inputs], noise[inputs:])
        if (bias := (*path[:-1], "bias")) in deviations:
            weights[bias] = weights[bias] + deviations[bias] * noise[inputs:]
    return traverse_util.unflatten_dict(weights)


def acting(agent: Fields, policy: Policy, key: jax.Array) -> Policy:
    """The policy with new noise. `key` is still good for other uses."""
    if not agent.noisy_layers:
        return policy
    return policy.replace(params=draw(agent, policy.params, jax.random.fold_in(key, 1)))


def n_step_transition(
    agent: Any, params: Any, state: TrainState, trajectory: Trajectory, key: jax.Array
) -> tuple[jax.Array, Transition]:
    """The agent's own method of that name, with new noise for each of its three passes."""
    if not agent.noisy_layers:
        return agent.n_step_transition(params, state, trajectory)

    def noisy_pass(key: jax.Array) -> tuple[jax.Array, Transition]:
        shaken = state.replace(target_params=draw(agent, state.target_params, key))
        return agent.n_step_transition(draw(agent, params, key), shaken, trajectory)

    (online, _), (_, judged), (_, chosen) = map(noisy_pass, jax.random.split(key, 3))
    return online, judged._replace(q_online_next=chosen.q_online_next)
