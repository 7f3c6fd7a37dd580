"""Train the torso to foresee its own features, which teaches it even where there is no reward.

    guess = predictor(torso(s), a_0 ... a_(n-1))
    error = 1 - cosine(guess, torso_target(s_n) - its mean over the batch)

Without taking the mean away, a constant guess would do. The predictor lies in
`params["predictor"]`. After Schwarzer et al. (2021), whose model takes the steps one by one.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxrl_book import masked
from jaxrl_book.agents.base import Agent
from jaxrl_book.agents.parts import replay
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import TrainState
from jaxrl_book.core.stream import Batch, Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.networks import Dense, ImplicitQNetwork, QNetwork


def check(model: nn.Module) -> None:
    if not isinstance(model, QNetwork | ImplicitQNetwork):
        raise InputError("self_prediction needs `model` to be a QNetwork, of a torso and a head")


def with_predictor(agent: Agent, params: Any, spec: Spec, n_step: int, key: jax.Array) -> Any:
    size = _features(agent, params, spec, spec.zero_obs(1)).shape[-1]
    inputs = jnp.zeros((1, size + n_step * spec.discrete().count))
    variables = _predictor(size).init(jax.random.fold_in(key, 1), inputs)
    return params | {"predictor": variables["params"]}


def error(
    agent: Agent,
    params: Any,
    target_params: Any,
    state: TrainState,
    batch: Batch,
    n_step: int,
    features: jax.Array | None,
    axis_name: str | None = None,
) -> jax.Array:
    """The mean error. `features` are those of each window's start, if the loss has them already."""
    w, spec = replay.window(agent, batch.trajectory, n_step), state.spec
    if features is None or features.shape[:-1] != w.valid.shape:
        features = _features(agent, params, spec, agent.inputs(state, w.obs))
    inputs = jnp.concatenate([features, *_plan(spec, batch.trajectory, n_step)], -1)
    guess = _predictor(features.shape[-1]).apply({"params": params["predictor"]}, inputs)

    later = _features(agent, target_params, spec, agent.inputs(state, w.next_obs))
    usual = jax.vmap(lambda x: masked.mean(x, w.valid, axis_name), 1)(later)
    goal = jax.lax.stop_gradient(later - masked.average(usual, axis_name))
    errors = optax.cosine_distance(guess, goal, epsilon=1e-8)
    return masked.mean(batch.weight * errors, w.valid, axis_name)


def _features(agent: Agent, params: Any, spec: Spec, inputs: Any) -> Any:
    return agent.model(spec).apply({"params": params}, method=lambda model: model.torso(inputs))


def _plan(spec: Spec, trajectory: Trajectory, n_step: int) -> jax.Array:
    """[n, B, actions]: each action of the window, one-hot, and zeros after its end."""
    space, steps = spec.discrete(), min(n_step, len(trajectory.action))
    continues = jnp.asarray(trajectory.continues)[: steps - 1]
    is_played = jnp.pad(jnp.cumprod(continues, 0), [(1, 0), (0, 0)], constant_values=1)
    plan = nn.one_hot(space.to_index(trajectory.action[:steps]), space.count, dtype=jnp.float32)
    return jnp.pad(plan * is_played[..., None], [(0, n_step - steps), (0, 0), (0, 0)])


def _predictor(size: int) -> nn.Module:
    return nn.Sequential([Dense(size), nn.relu, Dense(size)])
