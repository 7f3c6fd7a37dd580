"""A gymnax environment as a `JaxEnv`."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxrl_book.envs.jax.lazy_imports import import_gymnax
from jaxrl_book.envs.jax.protocol import JaxEnv
from jaxrl_book.errors import InputError, unknown


def make_gymnax(name: str, options: Mapping[str, Any]) -> tuple[Any, Any]:
    """The environment and its parameters. An option may be for either."""
    gymnax = import_gymnax()
    if name == "CartPole-v0":
        name, options = "CartPole-v1", {"max_steps_in_episode": 200, **options}
    env, params = gymnax.make(name)
    param_names = [field.name for field in dataclasses.fields(params)]
    constructor_names = list(inspect.signature(type(env)).parameters)
    for key in options:
        if key not in param_names + constructor_names:
            raise unknown(f"argument of gymnax's {name}", key, param_names + constructor_names)
    env, params = gymnax.make(name, **{k: v for k, v in options.items() if k not in param_names})
    return env, params.replace(**{k: v for k, v in options.items() if k in param_names})


class Gymnax(JaxEnv):
    _truncates_itself = True

    def __init__(self, env: Any, params: Any, time_limit: int | None) -> None:
        environments = import_gymnax().environments
        if time_limit is not None:
            params = params.replace(max_steps_in_episode=time_limit)
        self._env, self.params, self.name = env, params, type(env).__name__
        plain_step = environments.environment.Environment.step
        self._is_plain = getattr(type(env), "step", None) is plain_step
        self.time_limit = int(params.max_steps_in_episode)
        self.action_space = env.action_space(params)
        self.observation_space = space = env.observation_space(params)
        # Some of gymnax's spaces disagree with what their environment returns.
        obs = jax.eval_shape(self.reset, np.zeros(2, np.uint32))[1]
        if hasattr(obs, "shape") and (hasattr(space, "low") or obs.shape):
            low, high = getattr(space, "low", 0), getattr(space, "high", np.inf)
            self.observation_space = environments.spaces.Box(low, high, obs.shape, obs.dtype)

    def reset(self, key: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        obs, state = self._env.reset(key, self.params)
        return state, obs, {}

    def step(self, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        if self._is_plain:  # its own `step` would also reset, every time and for nothing
            obs, state, reward, terminated, info = self._env.step_env(
                key, state, action, self.params
            )
            truncated = self._env.is_truncated(state, self.params)
            ends = {"terminated": terminated, "truncated": truncated}
            return state, obs, reward, terminated, truncated, {**info, **ends}
        stepped = self._env.step(key, state, action, self.params)
        if len(stepped) != 6:
            raise InputError(
                f"{self.name}.step returns {len(stepped)} values, as in older gymnax, "
                f"which hides each final observation. Wrap it as a jaxrl_book.JaxEnv."
            )
        _, state, *outcome, info = stepped
        return state, info["final_observation"], *outcome, info

    def render(self, state: Any) -> np.ndarray | None:
        if not hasattr(self._env, "render"):
            return None
        import matplotlib.pyplot as plt

        drawn = self._env.render(state, self.params)  # `figure, axes`, or from Pong an image
        figure = drawn[0] if isinstance(drawn, tuple) else drawn.figure
        figure.canvas.draw()
        image = np.array(figure.canvas.buffer_rgba())[..., :3]
        plt.close(figure)
        return image
