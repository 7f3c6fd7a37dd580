"""gymnax environments, which reset in the same step, made to reset one step late."""

import contextlib
import dataclasses
import inspect
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_book.backend.generators import generator
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.images import first_reading
from jaxrl_book.envs.jax.compiled import CompiledEnv, select_streams, timestep_of
from jaxrl_book.envs.lazy_imports import import_gymnax
from jaxrl_book.envs.obs_options import EnvInfo
from jaxrl_book.envs.spaces import MASK, describe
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


class GymnaxState(struct.PyTreeNode):
    """`upcoming` is the first observation of the next episode, held back for one step."""

    inner: Any
    upcoming: Any
    timestep: TimeStep


def inspect_env(env: Any, params: Any) -> EnvInfo:
    key, space = jax.random.PRNGKey(0), env.observation_space(params)
    observation = describe(space, "observation")
    action = describe(env.action_space(params), "action")
    obs, state = jax.eval_shape(lambda: env.reset(key, params))
    # Some of gymnax's spaces disagree with what their environment returns.
    if "shape" in observation and (observation["type"] == "Box" or obs.shape):
        low, high = getattr(space, "low", 0), getattr(space, "high", np.inf)
        observation = {"type": "Box", "shape": list(obs.shape), "dtype": obs.dtype.name}
        observation |= first_reading(
            SimpleNamespace(dtype=obs.dtype, low=low, high=high), list(obs.shape)
        )
    warnings: tuple[str, ...] = ()
    if not _is_built_in(env):
        move = jnp.zeros(action["shape"], jax.dtypes.canonicalize_dtype(action["dtype"]))
        stepped = jax.eval_shape(lambda state: env.step(key, state, move, params), state)
        if len(stepped) != 6:
            raise InputError(
                f"{type(env).__name__}.step returns {len(stepped)} values, as in older gymnax, "
                f"which hides each final observation. Wrap it as a jaxrl_book.JaxEnv."
            )
        if MASK in stepped[-1]:
            warnings = (f"gymnax's reset has no info, so put {MASK!r} in a Dict observation.",)
    limit = int(params.max_steps_in_episode)
    return EnvInfo(observation, action, limit, type(env).__name__, None, warnings)


@dataclasses.dataclass(frozen=True, eq=False)
class GymnaxEnv(CompiledEnv):
    env: Any
    params: Any

    def begin(self, keys: jax.Array) -> GymnaxState:
        with generator(quick=False):  # saved evaluations began from these states
            obs, inner = jax.vmap(self.env.reset, (0, None))(keys, self.params)
        return GymnaxState(inner, self._held(obs), TimeStep.start(*self._seen(obs)))

    def advance(
        self, state: GymnaxState, action: Any, keys: jax.Array
    ) -> tuple[Any, Mapping[str, Any]]:
        with self._generator():
            upcoming, inner, reward, terminated, truncated, info = jax.vmap(
                self.env.step, (0, 0, 0, None)
            )(keys, state.inner, action, self.params)
        timestep = timestep_of(
            *self._seen(info["final_observation"]), reward, terminated, truncated
        )
        stepped = GymnaxState(inner, self._held(upcoming), timestep)
        held = state.upcoming if self.codec.masks else (state.upcoming,)
        restarted = state.replace(timestep=TimeStep.start(*held))
        return select_streams(state.timestep.last, restarted, stepped), info

    def picture(self, state: GymnaxState) -> np.ndarray | None:
        if not hasattr(self.env, "render"):
            return None
        import matplotlib.pyplot as plt

        figure = self.env.render(state.inner, self.params)[0]
        figure.canvas.draw()
        picture = np.array(figure.canvas.buffer_rgba())[..., :3]
        plt.close(figure)
        return picture

    def _seen(self, obs: Any) -> tuple[Any, Any]:
        return self.codec.encode(obs, jnp), self.codec.masks and self.codec.mask_in(obs, jnp)

    def _held(self, obs: Any) -> Any:
        return self._seen(obs) if self.codec.masks else self._seen(obs)[0]

    def _generator(self) -> Any:
        """A user's environment may need JAX's default: `jax.random.poisson`, for one, does."""
        return contextlib.nullcontext() if _is_built_in(self.env) else generator(quick=False)


def _is_built_in(env: Any) -> bool:
    return type(env).__module__.startswith("gymnax.environments.")
