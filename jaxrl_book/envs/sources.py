"""A source is a resolved environment: it knows its spaces, and makes batches of itself."""

import abc
import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from jaxrl_book.cores import cores
from jaxrl_book.envs import atari
from jaxrl_book.envs.envpool_env import EnvpoolEnv, make_pool, quiet_spaces
from jaxrl_book.envs.gymnasium_env import GymnasiumEnv
from jaxrl_book.envs.gymnax_env import GymnaxEnv, SteppedGymnax
from jaxrl_book.envs.host import HostEnv, stream_seeds
from jaxrl_book.envs.spaces import Codec, describe
from jaxrl_book.errors import InputError, from_the_environment


@dataclasses.dataclass(eq=False)
class Source(abc.ABC):
    """`name` is None for an environment that was given as a Python object."""

    name: str | None
    backend: str
    given: Any = dataclasses.field(default=None, kw_only=True)  # that Python object
    host_bytes_per_stream: ClassVar[int] = 0

    @property
    def identity(self) -> str:
        """Which environment this is, however it was asked for."""
        return str(self.name)

    @property
    @abc.abstractmethod
    def codec(self) -> Codec: ...

    @abc.abstractmethod
    def _make(self, seeds: list[int], threads: int, render: bool) -> HostEnv: ...

    def make(
        self, streams: int, seed: np.random.SeedSequence, actors: int = 1, render: bool = False
    ) -> HostEnv:
        """`streams` environments, with their share of the cores if there are several `actors`."""
        return self._make(stream_seeds(seed, streams), max(1, cores() // actors), render)

    def require_separate_copies(self) -> None:
        """Only the user's own factory can hand out one environment twice."""
        if self.backend == "gymnasium" and self.name is None:
            self.make(2, np.random.SeedSequence(0)).close()

    def describe(self) -> str:
        return f"{self.name or 'your environment'} on {self.backend}"


@dataclasses.dataclass(eq=False)
class AtariSource(Source):
    protocol: atari.Protocol
    host_bytes_per_stream = 2**20

    @property
    def identity(self) -> str:
        return self.protocol.game

    @cached_property
    def codec(self) -> Codec:
        return self.protocol.codec()

    def _make(self, seeds: list[int], threads: int, render: bool) -> HostEnv:
        emulator: atari.Emulator
        if self.backend == "envpool":
            emulator = atari.EnvpoolEmulator(self.protocol, seeds, threads, render)
        else:
            emulator = atari.AleEmulator(self.protocol, seeds)
        return atari.AtariEnv(emulator, self.protocol, self.codec, len(seeds))

    def describe(self) -> str:
        return f"{super().describe()} ({self.protocol})"


@dataclasses.dataclass(eq=False)
class EnvpoolSource(Source):
    task: str
    options: dict[str, Any]
    keep: list[int] | None = None

    @cached_property
    def codec(self) -> Codec:
        import envpool

        try:
            spec = envpool.make_spec(self.task, **self.options)
        except (TypeError, ValueError, AssertionError) as error:
            raise InputError(f"envpool cannot make {self.task}: {error}") from error
        if spec.config.max_num_players > 1:
            raise InputError(f"{self.task} is for several players, which is not supported")
        with quiet_spaces():
            observation = describe(spec.gymnasium_observation_space, "observation")
            action = describe(spec.gymnasium_action_space, "action")
        limit = spec.config.max_episode_steps
        return Codec(observation, action, limit if limit < 2**31 - 1 else None, self.keep)

    def _make(self, seeds: list[int], threads: int, render: bool) -> HostEnv:
        return EnvpoolEnv(make_pool(self.task, seeds, threads, render, **self.options), self.codec)


@dataclasses.dataclass(eq=False)
class GymnasiumSource(Source):
    """`factory(render)` makes one environment."""

    factory: Callable[[bool], Any]
    keep: list[int] | None = None

    @property
    def codec(self) -> Codec:
        return self._inspected[0]

    @property
    def identity(self) -> str:
        return self._inspected[1]

    @cached_property
    @from_the_environment
    def _inspected(self) -> tuple[Codec, str]:
        import gymnasium

        try:
            env = self.factory(False)
        except (gymnasium.error.Error, TypeError, ValueError, ImportError) as error:
            raise InputError(f"cannot make {self.name or 'the environment'}: {error}") from error
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"the factory returned a {type(env).__name__}, not a gymnasium.Env")
        with env:
            observation = describe(env.observation_space, "observation")
            action = describe(env.action_space, "action")
            identity = type(env.unwrapped).__name__ + " with entries hidden" * bool(self.keep)
            return Codec(observation, action, _time_limit(env), self.keep), identity

    def _make(self, seeds: list[int], threads: int, render: bool) -> HostEnv:
        return GymnasiumEnv(lambda: self.factory(render), self.codec, seeds)


@dataclasses.dataclass(eq=False)
class GymnaxSource(Source):
    """`twin` is the same environment in gymnasium, which can draw classic control."""

    env: GymnaxEnv
    twin: Source | None = None

    @property
    def codec(self) -> Codec:
        return self.env.codec

    @property
    def identity(self) -> str:
        return type(self.env.env).__name__ + " with entries hidden" * bool(self.codec.keep)

    def _make(self, seeds: list[int], threads: int, render: bool) -> HostEnv:
        if render and self.twin is not None:
            return self.twin._make(seeds, threads, render)
        return SteppedGymnax(self.env, seeds)


def _time_limit(env: Any) -> int | None:
    while not hasattr(env, "_max_episode_steps") and hasattr(env, "env"):
        env = env.env
    return getattr(env, "_max_episode_steps", None)
