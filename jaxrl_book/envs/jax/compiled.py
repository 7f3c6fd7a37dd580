"""A `JaxEnv` as pure functions over a batch of streams, which reset a step after an ending."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_book.backend import loops
from jaxrl_book.backend.footprint import size_of
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs import infos
from jaxrl_book.envs.host import HostEnv, checked_image
from jaxrl_book.envs.jax.protocol import JaxEnv
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError, unknown

Numbers = dict[str, jax.Array]


class Streams(struct.PyTreeNode):
    """Any random keys in `inner` are raw, as a checkpoint needs them."""

    inner: Any
    elapsed: Any
    timestep: TimeStep


@dataclasses.dataclass(frozen=True, eq=False)
class CompiledEnv:
    env: JaxEnv
    codec: Codec
    info_keys: tuple[str, ...]

    @functools.cached_property
    def bytes_per_stream(self) -> int:
        return size_of(jax.eval_shape(self.reset, np.zeros((1, 2), np.uint32)))

    @functools.cached_property
    def logged(self) -> list[str]:
        """The names of the numbers that `step` gives."""
        return list(self._step_shapes[1])

    def reset(self, keys: jax.Array) -> Streams:
        # A loop needs the types that `step` gives, and some environments reset to others.
        return _typed_like(self._begin(keys), self._step_shapes[0])

    def step(
        self, state: Streams, action: jax.Array, keys: jax.Array, active: Any = None
    ) -> tuple[Streams, Numbers]:
        """Streams that are not `active` wait: they show their last step again, with no reward."""
        stepped, info = self._advance(state, action, keys)
        ended = state.timestep.last

        def with_resets() -> Streams:
            return select_streams(ended, _typed_like(self._begin(keys), stepped), stepped)

        new = loops.either(jnp.any(ended), with_resets, stepped)
        if active is not None:
            waiting = state.timestep.replace(reward=jnp.zeros_like(new.timestep.reward))
            new = select_streams(active, new, state.replace(timestep=waiting))
        return new, self._numbers(info, len(keys))

    def render(self, state: Streams) -> np.ndarray | None:
        """Of the first stream."""
        return self.env.render(self._with_keys(jax.tree.map(lambda x: x[0], state.inner)))

    def _begin(self, keys: jax.Array) -> Streams:
        inner, obs, info = jax.vmap(self.env.reset)(keys)
        elapsed = None if self.env._truncates_itself else jnp.zeros(len(keys), jnp.int32)
        return Streams(_raw(inner), elapsed, TimeStep.start(*self._encoded(obs, info)))

    def _advance(self, state: Streams, action: Any, keys: jax.Array) -> tuple[Streams, Any]:
        inner, obs, reward, *ends, info = jax.vmap(self.env.step)(
            self._with_keys(state.inner), self.codec.decode(action, jnp), keys
        )
        # Environments give these in all sorts of types and shapes.
        reward = jnp.asarray(reward, jnp.float32).reshape(len(keys))
        terminated, truncated = (jnp.asarray(flag, bool).reshape(len(keys)) for flag in ends)
        elapsed = None if state.elapsed is None else state.elapsed + 1
        if elapsed is not None and self.codec.time_limit is not None:
            truncated |= elapsed >= self.codec.time_limit
        obs, mask = self._encoded(obs, info)
        timestep = TimeStep(obs, reward, jnp.zeros(len(keys), bool), terminated, truncated, mask)
        return Streams(_raw(inner), elapsed, timestep), info

    @functools.cached_property
    def _step_shapes(self) -> tuple[Streams, Numbers]:
        def first_step(keys: jax.Array) -> tuple[Streams, Numbers]:
            state, info = self._advance(self._begin(keys), self.codec.spec.zero_action(1), keys)
            return state, self._numbers(info, 1)

        return jax.eval_shape(first_step, np.zeros((1, 2), np.uint32))

    def _encoded(self, obs: Any, info: Mapping[str, Any]) -> tuple[Any, Any]:
        codec, holder = self.codec, info if self.codec.masks == "info" else obs
        if codec.refuses_masks:
            infos.refuse_late_mask(info)
        return codec.encode(obs, jnp), codec.masks and codec.encode_mask(holder[infos.MASK], jnp)

    def _numbers(self, info: Mapping[str, Any], streams: int) -> Numbers:
        sizes = {name: getattr(x, "size", None) for name, x in info.items()}
        for name in self.info_keys:
            if name not in info:
                raise unknown("entry of info", name, info)
            if sizes[name] != streams:
                raise InputError(f"info[{name!r}] must be one number")
        names = (n for n in infos.logged_names(self.info_keys) if sizes.get(n) == streams)
        return {name: jnp.asarray(info[name], jnp.float32).reshape(streams) for name in names}

    def _with_keys(self, inner: Any) -> Any:
        def typed(x: jax.Array, like: Any) -> jax.Array:
            return jax.random.wrap_key_data(x) if _is_key(like) else x

        return jax.tree.map(typed, inner, jax.eval_shape(self.env.reset, np.zeros(2, np.uint32))[0])


def _raw(inner: Any) -> Any:
    return jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, inner)


def _is_key(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jax.dtypes.prng_key)


def _typed_like(state: Streams, like: Streams) -> Streams:
    return jax.tree.map(lambda x, other: jnp.asarray(x, other.dtype), state, like)


def select_streams(condition: jax.Array, yes: Any, no: Any) -> Any:
    def select(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.where(jnp.reshape(condition, (-1,) + (1,) * (b.ndim - 1)), a, b)

    return jax.tree.map(select, yes, no)


_reset = jax.jit(CompiledEnv.reset, static_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _step(env: CompiledEnv, state: Any, keys: jax.Array, action: Any, active: Any) -> Any:
    keys, now = jax.vmap(jax.random.split, out_axes=1)(keys)
    return *env.step(state, action, now, active), keys


class Stepped(HostEnv):
    """A compiled environment driven from Python, for evaluation and video."""

    def __init__(self, env: CompiledEnv, seeds: list[int]) -> None:
        self.streams, self.codec, self._env = len(seeds), env.codec, env
        self._keys = np.array([[0, seed] for seed in seeds], np.uint32)

    def reset(self) -> TimeStep:
        self._state = _reset(self._env, ~self._keys)
        return self.show(jax.device_get(self._state.timestep))

    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> TimeStep:
        ids = np.arange(self.streams) if ids is None else ids
        active = np.isin(np.arange(self.streams), ids)
        every_action = np.zeros((self.streams, *action.shape[1:]), action.dtype)
        every_action[ids] = action
        self._state, numbers, self._keys = _step(
            self._env, self._state, self._keys, every_action, active
        )
        timestep = jax.tree.map(lambda x: np.asarray(x)[ids], self._state.timestep)
        self.mark_over(timestep.last, ids)
        self.numbers = {
            stream: {name: float(np.asarray(x)[stream]) for name, x in numbers.items()}
            for stream in ids[timestep.last]
        }
        return timestep

    def render(self) -> np.ndarray:
        from matplotlib import colormaps

        if (image := self._env.render(self._state)) is not None:
            return checked_image(image)
        if self.codec.spec.parts[0].layout != "channels_last":
            raise InputError("this environment has no image to record")
        # A grid such as MinAtar's: each channel is a kind of object, and gets a colour.
        grid = jax.tree.leaves(self.timestep.obs)[0][0] > 0
        kind = (grid * np.arange(1, grid.shape[-1] + 1)).max(-1)
        colours = colormaps["tab10"]((kind - 1) % 10, bytes=True)[..., :3]
        return np.kron(colours * (kind > 0)[..., None], np.ones((24, 24, 1), np.uint8))

    def close(self) -> None:
        pass
