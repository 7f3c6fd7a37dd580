"""The protocol for an environment written in JAX, and how a batch of them is run."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_book.backend import loops
from jaxrl_book.backend.generators import generator
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.jax.compiled import CompiledEnv, select_streams, timestep_of
from jaxrl_book.envs.obs_options import EnvInfo
from jaxrl_book.envs.spaces import MASK, describe
from jaxrl_book.errors import InputError


class JaxEnv(abc.ABC):
    """One environment as pure functions, which a run maps, resets and compiles with the agent.

    The spaces are gymnasium's. The run itself truncates an episode after `time_limit` steps.
    """

    observation_space: Any
    action_space: Any
    time_limit: int | None = None

    @abc.abstractmethod
    def reset(self, key: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        """`state, obs, info`. The state is any pytree of arrays."""

    @abc.abstractmethod
    def step(self, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        """`state, obs, reward, terminated, truncated, info`. It must not reset."""

    def render(self, state: Any) -> np.ndarray | None:
        """An RGB picture, for videos."""
        return None


def inspect_env(env: JaxEnv, time_limit: int | None) -> EnvInfo:
    name = type(env).__name__
    for space in ("observation_space", "action_space"):
        if not hasattr(env, space):
            raise InputError(f"{name} needs an {space}, from gymnasium.spaces")
    action = describe(env.action_space, "action")

    def tried(key: jax.Array) -> Any:
        if len(started := env.reset(key)) != 3:
            raise InputError(f"{name}.reset must return state, obs, info")
        stepped = env.step(
            started[0],
            jnp.zeros(action["shape"], jax.dtypes.canonicalize_dtype(action["dtype"])),
            key,
        )
        if len(stepped) != 6:
            raise InputError(
                f"{name}.step must return state, obs, reward, terminated, truncated, info"
            )
        before, after = (jax.tree.map(jnp.shape, state) for state in (started[0], stepped[0]))
        if before != after:
            raise InputError(f"{name}'s state is {before} after reset and {after} after step")
        return started[2].get(MASK), stepped[5].get(MASK)

    with generator(quick=False):
        at_reset, at_step = jax.eval_shape(tried, np.zeros(2, np.uint32))
    if (at_reset is None) != (at_step is None):
        raise InputError(f"{name} must give info[{MASK!r}] from both reset and step, or neither")
    shapes = [x.shape for x in jax.tree.leaves(at_step)]
    masks = (
        {"info": shapes[0] if len(shapes) == 1 else (sum(map(np.prod, shapes)),)} if shapes else {}
    )
    observation = describe(env.observation_space, "observation")
    return EnvInfo(
        observation, action, time_limit or env.time_limit, getattr(env, "name", name), masks
    )


class Streams(struct.PyTreeNode):
    """Any random keys in `inner` are raw, as a checkpoint needs them."""

    inner: Any
    elapsed: jax.Array
    timestep: TimeStep


@dataclasses.dataclass(frozen=True, eq=False)
class MappedEnv(CompiledEnv):
    env: JaxEnv

    def begin(self, keys: jax.Array) -> Streams:
        with generator(quick=False):  # JAX's default, which every sampler takes
            inner, obs, info = jax.vmap(self.env.reset)(keys)
        timestep = TimeStep.start(self.codec.encode(obs, jnp), self._mask(obs, info))
        return Streams(_raw(inner), jnp.zeros(len(keys), jnp.int32), timestep)

    def advance(
        self, state: Streams, action: Any, keys: jax.Array
    ) -> tuple[Streams, Mapping[str, Any]]:
        with generator(quick=False):
            stepped = jax.vmap(self.env.step)(self._typed(state.inner), action, keys)
        inner, obs, reward, terminated, truncated, info = stepped
        now = timestep_of(
            self.codec.encode(obs, jnp), self._mask(obs, info), reward, terminated, truncated
        )
        if (limit := self.codec.time_limit) is not None:
            now = now.replace(truncated=now.truncated | (state.elapsed + 1 >= limit))
        new, ended = Streams(_raw(inner), state.elapsed + 1, now), state.timestep.last

        def with_resets() -> Streams:
            fresh = jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), self.begin(keys), new)
            return select_streams(ended, fresh, new)

        return loops.either(jnp.any(ended), with_resets, new), info

    def picture(self, state: Streams) -> np.ndarray | None:
        with generator(quick=False):
            return self.env.render(self._typed(state.inner))

    def _mask(self, obs: Any, info: Mapping[str, Any]) -> Any:
        return self.codec.masks and self.codec.mask_in(
            info if self.codec.masks == "info" else obs, jnp
        )

    def _typed(self, inner: Any) -> Any:
        def typed(x: jax.Array, like: Any) -> jax.Array:
            return jax.random.wrap_key_data(x) if _is_key(like) else x

        return jax.tree.map(typed, inner, jax.eval_shape(self.env.reset, np.zeros(2, np.uint32))[0])


def _raw(inner: Any) -> Any:
    return jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, inner)


def _is_key(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jax.dtypes.prng_key)
