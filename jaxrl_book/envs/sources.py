"""A source is a resolved environment: it knows its spaces, and makes batches of itself."""

import abc
import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from jaxrl_book.backend.cores import cores
from jaxrl_book.envs import atari, envpool, infos, obs_options
from jaxrl_book.envs.host import HostEnv, stream_seeds
from jaxrl_book.envs.jax import protocol
from jaxrl_book.envs.jax.compiled import CompiledEnv, Stepped
from jaxrl_book.envs.obs_options import EnvInfo
from jaxrl_book.envs.options import EnvOptions
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError

GOAL_METHODS = ("compute_reward", "compute_terminated")
NO_ENV = "none"  # the name of a `NoEnvironment`


@dataclasses.dataclass(eq=False)
class Source(abc.ABC):
    """`name` is None for an environment that was given as a Python object."""

    name: str | None
    backend: str
    given: Any = dataclasses.field(default=None, kw_only=True)  # that Python object
    options: EnvOptions = dataclasses.field(default=EnvOptions(), kw_only=True)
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
    def _make(self, seeds: list[int], actors: int, render: bool) -> HostEnv: ...

    def make(
        self, streams: int, seed: np.random.SeedSequence, actors: int = 1, render: bool = False
    ) -> HostEnv:
        """`streams` environments, with their share of the cores if there are several `actors`."""
        return self._make(stream_seeds(seed, streams), actors, render)

    def make_seeded(self, seeds: list[int]) -> HostEnv:
        return self._make(seeds, 1, False)

    def most_at_once(self, in_training: int) -> int | None:
        """How many environments an evaluation may have open."""
        return None

    def require_separate_copies(self) -> None:  # noqa: B027
        """Refuse if evaluating would disturb the environments that train."""

    def read_as(self, saved: Codec) -> "Source":
        """For a run that has begun: read observations and masks as it always did."""
        return dataclasses.replace(self, options=dataclasses.replace(self.options, saved=saved))

    def read_like(self, trained: Codec) -> "Source":
        """For a run that starts from another's weights: read observations as that one did."""
        return dataclasses.replace(self, options=dataclasses.replace(self.options, trained=trained))

    def goal_methods(self) -> dict[str, Callable[..., Any]]:
        """Those of `GOAL_METHODS` that the environment has."""
        return {}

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

    def _make(self, seeds: list[int], actors: int, render: bool) -> HostEnv:
        emulator: atari.Emulator
        if self.backend == "envpool":
            emulator = atari.EnvpoolEmulator(self.protocol, seeds, _threads(actors), render)
        else:
            emulator = atari.AleEmulator(self.protocol, seeds)
        return atari.AtariEnv(emulator, self.protocol, self.codec, len(seeds))

    def describe(self) -> str:
        return f"{super().describe()} ({self.protocol})"


@dataclasses.dataclass(eq=False)
class InspectedSource(Source):
    """One whose spaces have to be inspected, and then read."""

    @abc.abstractmethod
    def _inspect(self) -> EnvInfo: ...

    @cached_property
    def _info(self) -> EnvInfo:
        return self._inspect()

    @cached_property
    def codec(self) -> Codec:
        return obs_options.codec_for(self._info, self.options)

    @property
    def identity(self) -> str:
        name = self._info.identity
        return f"{name} with entries hidden" if self.options.keep else name

    @property
    def logged(self) -> tuple[str, ...]:
        return infos.logged_names(self.options.info_keys)

    def warnings(self) -> list[str]:
        return obs_options.text_warnings(self.codec.observation)


@dataclasses.dataclass(eq=False)
class EnvpoolSource(InspectedSource):
    task: str

    @property
    def identity(self) -> str:
        return str(self.name)

    def _inspect(self) -> EnvInfo:
        return envpool.inspect_env(self.task, self.options)

    def _make(self, seeds: list[int], actors: int, render: bool) -> HostEnv:
        kwargs = envpool.arguments(self.task, self.options)
        if render:
            envpool.require_rendering(self.task, kwargs)
        pool = envpool.make_pool(self.task, seeds, _threads(actors), render, **kwargs)
        return envpool.EnvpoolEnv(self.task, pool, self.codec, self.options)


@dataclasses.dataclass(eq=False)
class CompiledSource(InspectedSource):
    """One that is compiled together with the agent.

    A `twin` is the same environment in gymnasium, which can draw classic control.
    """

    one: protocol.JaxEnv
    twin: Source | None = None

    @cached_property
    def env(self) -> CompiledEnv:
        return CompiledEnv(self.one, self.codec, self.options.info_keys)

    def goal_methods(self) -> dict[str, Callable[..., Any]]:
        return {name: getattr(self.one, name) for name in GOAL_METHODS if hasattr(self.one, name)}

    def _inspect(self) -> EnvInfo:
        return protocol.inspect_env(self.one, self.options.max_episode_steps)

    def _make(self, seeds: list[int], actors: int, render: bool) -> HostEnv:
        if render and self.twin is not None:
            return self.twin._make(seeds, actors, render)
        return Stepped(self.env, seeds)


@dataclasses.dataclass(eq=False)
class NoEnvironment(InspectedSource):
    """For a run on logged data alone, which has the data's `spaces`."""

    spaces: Codec
    DESCRIPTION: ClassVar[str] = "no environment"

    def _inspect(self) -> EnvInfo:
        return EnvInfo(self.spaces, NO_ENV, {})

    def _make(self, seeds: list[int], actors: int, render: bool) -> HostEnv:
        raise InputError("this run has no environment to play in; give --env, or env= to load")

    def describe(self) -> str:
        return self.DESCRIPTION


def _threads(actors: int) -> int:
    return max(1, cores() // actors)
