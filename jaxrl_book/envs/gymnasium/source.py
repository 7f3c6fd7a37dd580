"""The source for gymnasium: a name, a factory of environments or of vectors, or a vector."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from jaxrl_book.backend.cores import cores
from jaxrl_book.envs import workers
from jaxrl_book.envs.gymnasium import inspection, refusals
from jaxrl_book.envs.gymnasium.env import GymnasiumEnv, Stopwatch
from jaxrl_book.envs.gymnasium.global_random import Seeded
from jaxrl_book.envs.gymnasium.subprocesses import SubprocessEnvs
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

    def __post_init__(self) -> None:
        self._watch = Stopwatch()
        self._vector_size: int | None = None
        self._generators_used: list[str] = []

    @property
    def fixed_streams(self) -> int | None:
        _ = self._info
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
                    stack.callback(Seeded(None).close)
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
        if self.options.env_processes or num_envs == 1 or not is_slow:
            return None
        return (
            f"The environment takes {1000 * spent / steps:.1f} ms a step, which is most of this "
            f"run's time. Try --env-processes {min(num_envs, max(2, cores()))}."
        )

    @property
    def _is_given_vector(self) -> bool:
        return isinstance(self.given, gymnasium.vector.VectorEnv)

    @from_the_environment
    def _inspect(self) -> EnvInfo:
        with contextlib.ExitStack() as stack:
            generators = stack.enter_context(contextlib.closing(Seeded(None)))
            env = self._made()
            if not self._is_given_vector:
                stack.callback(env.close)
            if isinstance(env, gymnasium.Env):
                if self.options.env_processes:
                    workers.packed(self.factory)
                found = inspection.inspect_one(env)
                self._generators_used = generators.used()
                return found
            for name in ("env_processes", "max_episode_steps"):
                if getattr(self.options, name):
                    raise InputError(
                        f"{name} cannot reach inside a VectorEnv; set it as you make it"
                    )
            self._vector_size = env.num_envs
            return inspection.inspect_vector(env)

    def _made(self) -> Any:
        try:
            env = self.factory(False)
        except (gymnasium.error.Error, TypeError, ValueError, ImportError) as error:
            said = str(error)
            if "must inherit from the gymnasium.Env" in said and "pettingzoo" in said:
                raise InputError(f"{self.name} is {refusals.PETTINGZOO}") from error
            if "must inherit from the gymnasium.Env" in said or "Gym is incompatible" in said:
                raise InputError(f"{error}. {refusals.NEW_API}") from error
            raise InputError(f"cannot make {self.name or 'the environment'}: {error}") from error
        if not isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv):
            raise refusals.refuse_other(env, "the factory returned")
        return env

    def _make(self, seeds: list[int], actors: int, render: bool) -> HostEnv:
        codec, options, make = self.codec, self.options, functools.partial(self.factory, render)
        if self.fixed_streams:
            return VectorEnv(make, codec, seeds, options.info_keys, not self._is_given_vector)
        # With no OpenGL, MuJoCo may end the process that it draws in.
        processes = int("mujoco" in sys.modules) if render else options.env_processes
        # Threads must take turns to have their own, and without lockstep they never repeat anyway.
        may_take_turns = bool(processes) or actors == 1 or options.lockstep
        copies = functools.partial(
            SyncEnvs,
            make,
            masks=codec.masks,
            refuses_masks=codec.refuses_masks,
            info_keys=options.info_keys,
            own_generators=self._generators_used if may_take_turns else (),
        )
        if not processes:
            return GymnasiumEnv(lambda: copies(seeds), codec, len(seeds), self._watch)
        apart = functools.partial(SubprocessEnvs, copies, seeds, processes)
        env = GymnasiumEnv(apart, codec, len(seeds), self._watch)
        env.releases_interpreter = True
        return env
