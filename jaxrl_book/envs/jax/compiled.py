"""Environments written in JAX, as pure functions over a batch of streams that reset a step late."""

import abc
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.backend.footprint import size_of
from jaxrl_book.backend.generators import generator
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs import infos
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError, unknown

Numbers = dict[str, jax.Array]


@dataclasses.dataclass(frozen=True, eq=False)
class CompiledEnv(abc.ABC):
    """A state is a pytree with the streams first, and has the latest `timestep`."""

    codec: Codec
    info_keys: tuple[str, ...]

    @abc.abstractmethod
    def begin(self, keys: jax.Array) -> Any: ...

    @abc.abstractmethod
    def advance(self, state: Any, action: Any, keys: jax.Array) -> tuple[Any, Mapping[str, Any]]:
        """The next state, and the environments' `info`. `action` is decoded."""

    @abc.abstractmethod
    def picture(self, state: Any) -> np.ndarray | None:
        """Of one stream's state."""

    @functools.cached_property
    def bytes_per_stream(self) -> int:
        return size_of(jax.eval_shape(self.begin, np.zeros((1, 2), np.uint32)))

    @functools.cached_property
    def logged(self) -> list[str]:
        """The names of the numbers that `step` gives."""
        keys = np.zeros((1, 2), np.uint32)
        start, action = jax.eval_shape(self.begin, keys), self.codec.spec.zero_action(1)
        return list(jax.eval_shape(self.step, start, action, keys)[1])

    def reset(self, keys: jax.Array) -> Any:
        start = self.begin(keys)
        # A loop needs the types that `step` gives, and some environments reset to others.
        after, _ = jax.eval_shape(self.step, start, self.codec.spec.zero_action(len(keys)), keys)
        return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), start, after)

    def step(
        self, state: Any, action: jax.Array, keys: jax.Array, active: Any = None
    ) -> tuple[Any, Numbers]:
        """Streams that are not `active` wait: they show their last step again, with no reward."""
        new, info = self.advance(state, self.codec.decode(action, jnp), keys)
        if active is not None:
            waiting = state.timestep.replace(reward=jnp.zeros_like(new.timestep.reward))
            new = select_streams(active, new, state.replace(timestep=waiting))
        return new, self._numbers(info, len(keys))

    def _numbers(self, info: Mapping[str, Any], streams: int) -> Numbers:
        sizes = {name: getattr(x, "size", None) for name, x in info.items()}
        for name in self.info_keys:
            if name not in info:
                raise unknown("entry of info", name, info)
            if sizes[name] != streams:
                raise InputError(f"info[{name!r}] must be one number")
        names = (n for n in infos.logged_names(self.info_keys) if sizes.get(n) == streams)
        return {name: jnp.asarray(info[name], jnp.float32).reshape(streams) for name in names}


def timestep_of(
    obs: Any, action_mask: Any, reward: Any, terminated: Any, truncated: Any
) -> TimeStep:
    """Not a first one. Environments give these in all sorts of types and shapes."""
    streams = len(jax.tree.leaves(obs)[0])
    if jnp.size(reward) != streams:
        raise InputError("this environment gives several rewards on each step, and agents need one")
    reward = jnp.asarray(reward, jnp.float32).reshape(streams)
    ends = (jnp.asarray(flag, bool).reshape(streams) for flag in (terminated, truncated))
    return TimeStep(obs, reward, jnp.zeros(streams, bool), next(ends), next(ends), action_mask)


def select_streams(condition: jax.Array, yes: Any, no: Any) -> Any:
    def select(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.where(jnp.reshape(condition, (-1,) + (1,) * (b.ndim - 1)), a, b)

    return jax.tree.map(select, yes, no)


_reset = jax.jit(generator(quick=True)(CompiledEnv.reset), static_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _step(env: CompiledEnv, state: Any, keys: jax.Array, action: Any, active: Any) -> Any:
    keys, now = jax.vmap(jax.random.split, out_axes=1)(keys)
    with generator(quick=True):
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

        if (picture := self._env.picture(jax.tree.map(lambda x: x[0], self._state))) is not None:
            return picture
        if self.codec.spec.parts[0].layout != "channels_last":
            raise InputError("this environment has no picture to record")
        # A grid such as MinAtar's: each channel is a kind of object, and gets a colour.
        grid = jax.tree.leaves(self.timestep.obs)[0][0] > 0
        kind = (grid * np.arange(1, grid.shape[-1] + 1)).max(-1)
        colours = colormaps["tab10"]((kind - 1) % 10, bytes=True)[..., :3]
        return np.kron(colours * (kind > 0)[..., None], np.ones((24, 24, 1), np.uint8))

    def close(self) -> None:
        pass
