"""A source is a resolved environment: it knows its spaces, and makes batches of itself."""

import abc
import dataclasses
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from jaxrl_book.backend.cores import cores
from jaxrl_book.envs import atari, envpool, infos
from jaxrl_book.envs.host import HostEnv, stream_seeds
from jaxrl_book.envs.jax import gymnax, protocol
from jaxrl_book.envs.jax.compiled import CompiledEnv, Stepped
from jaxrl_book.envs.obs_options import EnvInfo, ObsOptions
from jaxrl_book.envs.spaces import Codec


@dataclasses.dataclass(eq=False)
class Source(abc.ABC):
    """`name` is None for an environment that was given as a Python object."""

    name: str | None
    backend: str
    given: Any = dataclasses.field(default=None, kw_only=True)  # that Python object
    reading: ObsOptions = dataclasses.field(default=ObsOptions(), kw_only=True)
    host_bytes_per_stream: ClassVar[int] = 0

    @property
    def identity(self) -> str:
        """Which environment this is, however it was asked for."""
        return str(self.name)

    @property
    def logged(self) -> tuple[str, ...]:
        """The entries of `info` that go in the logs, if they come."""
        return ()

    @property
    def fixed_streams(self) -> int | None:
        """How many environments there are, if the user has made them already."""
        return None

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

    def make_seeded(self, seeds: list[int]) -> HostEnv:
        return self._make(seeds, cores(), False)

    def most_at_once(self, in_training: int) -> int | None:
        """How many environments an evaluation may have open."""
        return None

    def require_separate_copies(self) -> None:  # noqa: B027
        """Refuse if evaluating would disturb the environments that train."""

    def read_as(self, saved: Codec) -> "Source":
        return dataclasses.replace(self, reading=dataclasses.replace(self.reading, saved=saved))

    def warnings(self) -> list[str]:
        return []

    def advice(self, seconds: float, num_envs: int) -> str | None:
        """How to train faster, judging by the first `seconds` of a run."""
        return None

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
class InspectedSource(Source):
    """One whose spaces have to be looked at, and then read."""

    @abc.abstractmethod
    def _look(self) -> EnvInfo: ...

    @cached_property
    def _found(self) -> EnvInfo:
        return self._look()

    @cached_property
    def codec(self) -> Codec:
        return self.reading.codec(self._found)

    @property
    def identity(self) -> str:
        return self._found.identity + " with entries hidden" * bool(self.reading.keep)

    @property
    def logged(self) -> tuple[str, ...]:
        return infos.logged_names(self.reading.info_keys)

    def warnings(self) -> list[str]:
        return self.reading.warnings(self._found)


@dataclasses.dataclass(eq=False)
class EnvpoolSource(InspectedSource):
    task: str
    options: dict[str, Any]

    @property
    def identity(self) -> str:
        return str(self.name)

    def _look(self) -> EnvInfo:
        return envpool.inspect_env(self.task, self.options, self.reading.info_keys)

    def _make(self, seeds: list[int], threads: int, render: bool) -> HostEnv:
        pool = envpool.make_pool(self.task, seeds, threads, render, **self.options)
        return envpool.EnvpoolEnv(pool, self.codec, self.reading.info_keys)


@dataclasses.dataclass(eq=False)
class CompiledSource(InspectedSource):
    """One that is compiled together with the agent."""

    @property
    @abc.abstractmethod
    def env(self) -> CompiledEnv: ...

    def _make(self, seeds: list[int], threads: int, render: bool) -> HostEnv:
        return Stepped(self.env, seeds)


@dataclasses.dataclass(eq=False)
class GymnaxSource(CompiledSource):
    """`twin` is the same environment in gymnasium, which can draw classic control."""

    pair: tuple[Any, Any]
    twin: Source | None = None

    @cached_property
    def env(self) -> CompiledEnv:
        return gymnax.GymnaxEnv(self.codec, self.reading.info_keys, *self.pair)

    def _look(self) -> EnvInfo:
        return gymnax.inspect_env(*self.pair)

    def _make(self, seeds: list[int], threads: int, render: bool) -> HostEnv:
        if render and self.twin is not None:
            return self.twin._make(seeds, threads, render)
        return super()._make(seeds, threads, render)


@dataclasses.dataclass(eq=False)
class JaxSource(CompiledSource):
    one: protocol.JaxEnv
    time_limit: int | None

    @cached_property
    def env(self) -> CompiledEnv:
        return protocol.MappedEnv(self.codec, self.reading.info_keys, self.one)

    def _look(self) -> EnvInfo:
        return protocol.inspect_env(self.one, self.time_limit)
