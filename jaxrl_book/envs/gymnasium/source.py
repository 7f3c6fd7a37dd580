"""The source for gymnasium: a name, a factory of environments or of vectors, or a vector."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Collection
from typing import Any

import gymnasium
import numpy as np

from jaxrl_book.backend.cores import cores
from jaxrl_book.envs import workers
from jaxrl_book.envs.gymnasium import factories, inspection, refusals
from jaxrl_book.envs.gymnasium.env import GymnasiumEnv, Stopwatch
from jaxrl_book.envs.gymnasium.global_random import Seeded
from jaxrl_book.envs.gymnasium.sync_envs import SyncEnvs
from jaxrl_book.envs.gymnasium.vector import VectorEnv
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.obs_options import EnvInfo
from jaxrl_book.envs.options import EnvOptions
from jaxrl_book.envs.sources import GOAL_METHODS, InspectedSource
from jaxrl_book.errors import InputError, from_the_environment

_SLOW_STEP, _LONG_ENOUGH = 5e-4, 1.0  # seconds


def from_registration(name: str, spec: Any, options: EnvOptions) -> "GymnasiumSource":
    kwargs = dict(options.env_kwargs or {})
    if options.max_episode_steps is not None:
        kwargs["max_episode_steps"] = options.max_episode_steps
    factory = functools.partial(factories.from_registry, spec, kwargs)
    return GymnasiumSource(name, "gymnasium", factory, options=options)


def from_object(env: Any, options: EnvOptions) -> "GymnasiumSource":
    is_vector = isinstance(env, gymnasium.vector.VectorEnv)
    if is_vector and options.env_kwargs:
        raise InputError("env_kwargs needs a name or a function, not a VectorEnv")
    if not is_vector and not callable(env):
        if hasattr(env, "step") and not isinstance(env, gymnasium.Env):
            raise refusals.refuse_other(env, "env is")
        raise InputError(
            f"env must be a name, a function that makes a gymnasium environment, a VectorEnv, a "
            f"gymnax environment or a JaxEnv, not a {type(env).__name__}. For an instance, pass "
            f"lambda: gymnasium.make(...)."
        )
    make, kwargs = (lambda: env) if is_vector else env, dict(options.env_kwargs or {})
    factory = functools.partial(factories.from_function, make, kwargs, options.max_episode_steps)
    return GymnasiumSource(None, "gymnasium", factory, given=env, options=options)


@dataclasses.dataclass(eq=False)
class GymnasiumSource(InspectedSource):
    """`factory(render)` makes one environment, or a vector of them."""

    factory: Callable[[bool], Any]

    def __post_init__(self) -> None:
        self._watch = Stopwatch()

    @property
    def fixed_streams(self) -> int | None:
        return self._info.vector_size

    def most_at_once(self, in_training: int) -> int | None:
        """No more than trained, since hardware or licences may allow no more."""
        return self.fixed_streams or in_training

    def require_separate_copies(self) -> None:
        why = "eval_every needs a second environment, open beside those that train"
        if self._is_given_vector:
            raise InputError(f"{why}; pass a function that makes the VectorEnv")
        try:
            if not self.fixed_streams:
                self.make(2, np.random.SeedSequence(0)).close()
                return
            with (
                Seeded(None),
                contextlib.closing(self.factory(False)) as one,
                contextlib.closing(self.factory(False)) as other,
            ):
                if one.unwrapped is other.unwrapped:
                    raise InputError("the factory must make a new VectorEnv on each call")
        except Exception as error:
            raise InputError(f"{why}: {error}") from error

    def goal_methods(self) -> dict[str, Callable[..., Any]]:
        """They are functions of their arguments alone, so their environment need not stay open."""
        if self.fixed_streams:
            return {}
        with Seeded(None), contextlib.closing(self._made()) as env:
            return {n: env.get_wrapper_attr(n) for n in GOAL_METHODS if env.has_wrapper_attr(n)}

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
        with Seeded(None) as generators, contextlib.ExitStack() as stack:
            env = self._made()
            if not self._is_given_vector:
                stack.callback(env.close)
            if isinstance(env, gymnasium.Env):
                if self.options.env_processes:
                    workers.packed(self.factory)
                return inspection.inspect_one(env, generators)
            for name in ("env_processes", "max_episode_steps"):
                if getattr(self.options, name):
                    raise InputError(
                        f"{name} cannot reach inside a VectorEnv; set it as you make it"
                    )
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
        make_copies = functools.partial(
            SyncEnvs,
            make,
            masks=codec.masks,
            refuses_masks=codec.refuses_masks,
            info_keys=options.info_keys,
            own_generators=self._own_generators(actors),
        )
        return GymnasiumEnv(make_copies, seeds, processes, codec, self._watch)

    def _own_generators(self, actors: int) -> Collection[str]:
        """Threads must take turns to have their own, which is worth it only if they then repeat."""
        options = self.options
        if options.env_processes or (actors == 1 and not options.threaded):
            return self._info.generators_suspected
        return self._info.generators_used if actors == 1 or options.lockstep else ()
