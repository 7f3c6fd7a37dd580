"""Train the torso to foresee its own features, which teaches it even where there is no reward.

    guess = predictor(torso(s), a_0 ... a_(n-1))
    error = 1 - cosine(guess, torso_target(s_n) - its mean over the batch)

Without taking the mean away, a constant guess would do. `Agent.init` puts the predictor in
`params["predictor"]`. After Schwarzer et al. (2021), whose model takes the steps one by one.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxrl_book import masked
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.networks import Dense, QNetwork
from jaxrl_book.settings import Settings, setting

__all__ = ["Fields"]


class Fields(Settings):
    self_prediction: float | None = setting(
        None, "Weight of the error in predicting the torso's features n steps ahead.", above=0
    )


def check(agent: Any, spec: Spec) -> None:
    if agent.self_prediction is not None and not isinstance(agent.model(spec), QNetwork):
        raise InputError("self_prediction needs `model` to be a QNetwork, of a torso and a head")


def with_predictor(agent: Any, params: Any, spec: Spec, key: jax.Array) -> Any:
    if agent.self_prediction is None:
        return params
    size = features_and_output(agent, params, spec, spec.zero_obs(1))[0].shape[-1]
    inputs = jnp.zeros((1, size + agent.n_step * spec.discrete().count))
    variables = _predictor(size).init(jax.random.fold_in(key, 1), inputs)
    return params | {"predictor": variables["params"]}


def features_and_output(
    agent: Any, params: Any, spec: Spec, inputs: Any
) -> tuple[jax.Array, jax.Array]:
    """Of the torso and of the head, from one pass. `inputs` are as from `Agent.inputs`."""

    def both(model: QNetwork) -> Any:
        return (features := model.torso(inputs)), model.head(features)

    return agent.model(spec).apply({"params": params}, method=both)


def error(
    agent: Any,
    params: Any,
    spec: Spec,
    trajectory: Trajectory,
    features: jax.Array,
    later: jax.Array,
    axis_name: str | None = None,
) -> jax.Array:
    """[B], weighted. `features` are of each window's start, and `later` of its end."""
    inputs = jnp.concatenate([features, *_plan(agent, spec, trajectory)], -1)
    guess = _predictor(features.shape[-1]).apply({"params": params["predictor"]}, inputs)
    usual = jax.vmap(lambda x: masked.mean(x, trajectory.valid[0], axis_name), 1)(later)
    goal = jax.lax.stop_gradient(later - masked.average(usual, axis_name))
    return agent.self_prediction * optax.cosine_distance(guess, goal, epsilon=1e-8)


def _plan(agent: Any, spec: Spec, trajectory: Trajectory) -> jax.Array:
    """[n, B, actions]: each action of the window, one-hot, and zeros after its end."""
    space, steps = spec.discrete(), min(agent.n_step, len(trajectory.action))
    continues = jnp.asarray(trajectory.continues)[: steps - 1]
    is_played = jnp.pad(jnp.cumprod(continues, 0), [(1, 0), (0, 0)], constant_values=1)
    plan = nn.one_hot(space.to_index(trajectory.action[:steps]), space.count) * is_played[..., None]
    return jnp.pad(plan, [(0, agent.n_step - steps), (0, 0), (0, 0)])


def _predictor(size: int) -> nn.Module:
    return nn.Sequential([Dense(size), nn.relu, Dense(size)])
