"""The source for gymnasium: a name, a factory of environments or of vectors, or a vector."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from jaxrl_book.backend.cores import cores
from jaxrl_book.envs.gymnasium import inspection, subprocesses
from jaxrl_book.envs.gymnasium.env import GymnasiumEnv, Stopwatch
from jaxrl_book.envs.gymnasium.sync_envs import SyncEnvs
from jaxrl_book.envs.gymnasium.vector import VectorEnv
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.obs_options import EnvInfo
from jaxrl_book.envs.sources import InspectedSource
from jaxrl_book.errors import InputError, from_the_environment

_SLOW_STEP, _LONG_ENOUGH = 5e-4, 1.0  # seconds


@dataclasses.dataclass(eq=False)
class GymnasiumSource(InspectedSource):
    """`factory(render)` makes one environment, or a vector of them."""

    factory: Callable[[bool], Any]
    processes: int = 0
    sets_time_limit: bool = False

    def __post_init__(self) -> None:
        self._watch = Stopwatch()
        self._vector_size: int | None = None

    @property
    def fixed_streams(self) -> int | None:
        _ = self._found
        return self._vector_size

    def most_at_once(self, in_training: int) -> int | None:
        """No more than trained, since hardware or licences may allow no more."""
        return self.fixed_streams or in_training

    def require_separate_copies(self) -> None:
        why = "eval_every needs a second environment, open beside those that train"
        if self._is_given_vector:
            raise InputError(f"{why}; pass a function that makes the VectorEnv")
        try:
            with contextlib.ExitStack() as stack:
                if self.fixed_streams:
                    made = [
                        stack.enter_context(contextlib.closing(self.factory(False)))
                        for _ in range(2)
                    ]
                    if made[0].unwrapped is made[1].unwrapped:
                        raise InputError("the factory must make a new VectorEnv on each call")
                else:
                    self.make(2, np.random.SeedSequence(0)).close()
        except Exception as error:
            raise InputError(f"{why}: {error}") from error

    def advice(self, seconds: float, num_envs: int) -> str | None:
        spent, steps = self._watch.seconds, self._watch.steps
        is_slow = spent > max(_LONG_ENOUGH, seconds / 2, _SLOW_STEP * steps)
        if self.processes or num_envs == 1 or not is_slow:
            return None
        return (
            f"The environment takes {1000 * spent / steps:.1f} ms a step, which is most of this "
            f"run's time. Try --env-processes {min(num_envs, max(2, cores()))}."
        )

    @property
    def _is_given_vector(self) -> bool:
        return isinstance(self.given, gymnasium.vector.VectorEnv)

    @from_the_environment
    def _look(self) -> EnvInfo:
        try:
            env = self.factory(False)
        except (gymnasium.error.Error, TypeError, ValueError, ImportError) as error:
            if "must inherit from the gymnasium.Env" in str(error) or "Gym is incompatible" in str(
                error
            ):
                raise InputError(f"{error}. {inspection.NEW_API}") from error
            raise InputError(f"cannot make {self.name or 'the environment'}: {error}") from error
        if isinstance(env, gymnasium.Env):
            if self.processes:
                subprocesses.packed(self.factory)
            with env:
                return inspection.look_at_one(env)
        if not isinstance(env, gymnasium.vector.VectorEnv):
            raise inspection.refuse_other(env, "the factory returned")
        with contextlib.nullcontext() if self._is_given_vector else contextlib.closing(env):
            for name, is_set in (
                ("env_processes", self.processes),
                ("max_episode_steps", self.sets_time_limit),
            ):
                if is_set:
                    raise InputError(
                        f"{name} cannot reach inside a VectorEnv; set it as you make it"
                    )
            self._vector_size = env.num_envs
            return inspection.look_at_vector(env)

    def _make(self, seeds: list[int], threads: int, render: bool) -> HostEnv:
        codec, info_keys = self.codec, self.reading.info_keys
        if self.fixed_streams:
            vector = from_the_environment(self.factory)(render)
            return VectorEnv(vector, codec, seeds, info_keys, not self._is_given_vector)
        masks = None if codec.masks == "observation" else codec.masks
        how = functools.partial(self.factory, render), seeds, masks, info_keys
        if not self.processes or render:
            return GymnasiumEnv(lambda: SyncEnvs(*how), codec, len(seeds), self._watch)
        apart = functools.partial(subprocesses.CopiesInProcesses, *how, self.processes)
        env = GymnasiumEnv(apart, codec, len(seeds), self._watch)
        env.releases_interpreter = True
        return env
