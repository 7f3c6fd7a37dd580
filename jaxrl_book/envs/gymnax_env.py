"""gymnax environments as pure functions over a batch of streams, resetting one step late."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.lazy_imports import import_gymnax
from jaxrl_book.envs.spaces import Codec, describe
from jaxrl_book.errors import InputError, unknown
from jaxrl_book.xla.footprint import size_of
from jaxrl_book.xla.keys import generator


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
            error = unknown(f"argument of gymnax's {name}", key, param_names + constructor_names)
            raise InputError(f"{error} For gymnasium's arguments, use backend gymnasium.")
    env, params = gymnax.make(name, **{k: v for k, v in options.items() if k not in param_names})
    return env, params.replace(**{k: v for k, v in options.items() if k in param_names})


class GymnaxState(struct.PyTreeNode):
    """`upcoming` is the first observation of the next episode, held back for one step."""

    inner: Any
    upcoming: Any
    timestep: TimeStep


@dataclasses.dataclass(frozen=True, eq=False)
class GymnaxEnv:
    env: Any
    params: Any
    codec: Codec

    @classmethod
    def wrap(cls, env: Any, params: Any, keep: list[int] | None = None) -> "GymnaxEnv":
        observation = describe(env.observation_space(params), "observation")
        if "shape" in observation:
            # Some of gymnax's spaces disagree with what their environment returns.
            obs = jax.eval_shape(lambda: env.reset(jax.random.PRNGKey(0), params))[0]
            if observation["type"] == "Box" or obs.shape:
                observation = {"type": "Box", "shape": list(obs.shape), "dtype": obs.dtype.name}
        action = describe(env.action_space(params), "action")
        return cls(env, params, Codec(observation, action, int(params.max_steps_in_episode), keep))

    @functools.cached_property
    def bytes_per_stream(self) -> int:
        return size_of(jax.eval_shape(lambda: self.env.reset(jax.random.PRNGKey(0), self.params)))

    def reset(self, keys: jax.Array) -> GymnaxState:
        with self._generator():
            obs, inner = jax.vmap(self.env.reset, (0, None))(keys, self.params)
        obs = self.codec.encode(obs, jnp)
        start = GymnaxState(inner, obs, TimeStep.start(obs))
        # A loop needs the types that `step` gives, and some environments reset to others.
        after = jax.eval_shape(self.step, start, self.codec.spec.zero_action(len(keys)), keys)
        return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), start, after)

    def step(
        self, state: GymnaxState, action: jax.Array, keys: jax.Array, active: Any = None
    ) -> GymnaxState:
        """Streams that are not `active` wait: they show their last step again, with no reward."""
        with self._generator():
            upcoming, inner, reward, terminated, truncated, info = jax.vmap(
                self.env.step, (0, 0, 0, None)
            )(keys, state.inner, self.codec.decode(action, jnp), self.params)
        timestep = TimeStep(
            self.codec.encode(info["final_observation"], jnp),
            jnp.asarray(reward, jnp.float32).reshape(len(keys)),
            jnp.zeros(len(keys), bool),
            jnp.asarray(terminated, bool).reshape(len(keys)),
            jnp.asarray(truncated, bool).reshape(len(keys)),
        )
        stepped = GymnaxState(inner, self.codec.encode(upcoming, jnp), timestep)
        restarted = state.replace(timestep=TimeStep.start(state.upcoming))
        new = select_streams(state.timestep.last, restarted, stepped)
        if active is None:
            return new
        waiting = state.replace(timestep=state.timestep.replace(reward=0 * timestep.reward))
        return select_streams(active, new, waiting)

    def _generator(self) -> Any:
        """A user's environment may need JAX's default: `jax.random.poisson`, for one, does."""
        built_in = type(self.env).__module__.startswith("gymnax.environments.")
        return contextlib.nullcontext() if built_in else generator(quick=False)


def select_streams(condition: jax.Array, yes: Any, no: Any) -> Any:
    def select(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.where(jnp.reshape(condition, (-1,) + (1,) * (b.ndim - 1)), a, b)

    return jax.tree.map(select, yes, no)


_reset = jax.jit(generator(quick=True)(GymnaxEnv.reset), static_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _step(env: GymnaxEnv, state: GymnaxState, keys: jax.Array, action: Any, active: Any) -> Any:
    keys, now = jax.vmap(jax.random.split, out_axes=1)(keys)
    with generator(quick=True):
        return env.step(state, action, now, active), keys


class SteppedGymnax(HostEnv):
    """A gymnax environment driven from Python, for evaluation and video."""

    def __init__(self, env: GymnaxEnv, seeds: list[int]) -> None:
        self.streams, self.codec, self._env = len(seeds), env.codec, env
        self._keys = np.array([[0, seed] for seed in seeds], np.uint32)

    def reset(self) -> TimeStep:
        self._state = _reset(self._env, ~self._keys)
        self.timestep = jax.device_get(self._state.timestep)
        return self.timestep

    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> TimeStep:
        ids = np.arange(self.streams) if ids is None else ids
        active = np.isin(np.arange(self.streams), ids)
        every_action = np.zeros((self.streams, *action.shape[1:]), action.dtype)
        every_action[ids] = action
        self._state, self._keys = _step(self._env, self._state, self._keys, every_action, active)
        timestep = jax.tree.map(lambda x: np.asarray(x)[ids], self._state.timestep)
        self.mark_over(timestep.last, ids)
        return timestep

    def render(self) -> np.ndarray:
        import matplotlib.pyplot as plt

        if hasattr(self._env.env, "render"):
            state = jax.tree.map(lambda x: x[0], self._state.inner)
            figure = self._env.env.render(state, self._env.params)[0]
            figure.canvas.draw()
            picture = np.array(figure.canvas.buffer_rgba())[..., :3]
            plt.close(figure)
            return picture
        if self.codec.spec.parts[0].layout != "channels_last":
            raise InputError("this gymnax environment has no picture to record")
        # A grid such as MinAtar's: each channel is a kind of object, and gets a colour.
        grid = jax.tree.leaves(self.timestep.obs)[0][0] > 0
        kind = (grid * np.arange(1, grid.shape[-1] + 1)).max(-1)
        colours = plt.get_cmap("tab10")((kind - 1) % 10, bytes=True)[..., :3]
        return np.kron(colours * (kind > 0)[..., None], np.ones((24, 24, 1), np.uint8))

    def close(self) -> None:
        pass
