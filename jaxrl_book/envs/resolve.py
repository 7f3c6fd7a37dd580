"""From what the user typed or passed, to a backend and a source."""

import dataclasses
import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import Any

from jaxrl_book.envs import atari
from jaxrl_book.envs.gymnasium import factories
from jaxrl_book.envs.jax import suites
from jaxrl_book.envs.jax.gymnax import make_gymnax
from jaxrl_book.envs.lazy_imports import import_gymnax
from jaxrl_book.envs.obs_options import ObsOptions
from jaxrl_book.envs.sources import AtariSource, EnvpoolSource, GymnaxSource, JaxSource, Source
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError, unknown
from jaxrl_book.importing import import_module

# Environments with part of the observation hidden: the original, and the entries that are left.
PARTIAL_VIEWS = {"CartPoleNoVelocity-v1": ("CartPole-v1", [0, 2])}


@dataclasses.dataclass(frozen=True)
class EnvOptions:
    """None leaves a choice to the environment. `threaded` rules gymnax out as a default."""

    backend: str | None = None
    env_kwargs: Mapping[str, Any] | None = None
    max_episode_steps: int | None = None
    sticky_actions: float | None = None
    life_loss: bool | None = None
    full_action_set: bool = False
    env_processes: int = 0
    obs_axes: str | None = None
    action_masks: bool | None = None
    info_keys: tuple[str, ...] = ()
    threaded: bool = False
    saved: Codec | None = None

    def reading(self, keep: list[int] | None = None) -> ObsOptions:
        return ObsOptions(self.obs_axes, self.action_masks, self.info_keys, keep, self.saved)


# The fields that are settings of a run.
SETTINGS = [f.name for f in dataclasses.fields(EnvOptions) if f.name not in ("threaded", "saved")]


def ids(backend: str) -> list[str]:
    """The names that a backend knows, apart from Atari games."""
    if backend == "gymnax":
        return ["CartPole-v0", *import_gymnax().registered_envs]
    if backend == "gymnasium":
        import gymnasium

        specs = gymnasium.registry.items()
        return [name for name, spec in specs if "ale_py" not in str(spec.entry_point)]
    if backend != "envpool" or not has_envpool():
        return []
    import envpool

    games = set(map(atari.envpool_name, atari.games()))
    return [name for name in envpool.list_all_envs() if name not in games]


def has_envpool() -> bool:
    return sys.modules.get("envpool", ...) is not None and bool(importlib.util.find_spec("envpool"))


def resolve(
    env: Any, options: EnvOptions | None = None, notify: Callable[[str], None] = lambda _: None
) -> Source:
    """`env` is a name, a gymnasium factory or vector, or an environment written in JAX."""
    options = options or EnvOptions()
    if options.backend == "envpool" and not has_envpool():
        raise InputError("envpool is not installed; use backend gymnasium")
    is_named = isinstance(env, str)
    is_own = is_named and options.backend in (None, "gymnasium") and _is_the_users(env)
    if is_named and not is_own and (parsed := atari.parse_name(env)):
        return _atari(env, *parsed, options, notify)
    if not is_own and suites.claims(env):
        source = _in_jax(env, options)
    else:
        source = _named(env, options, is_own) if is_named else _from_object(env, options)
    for name in ("sticky_actions", "life_loss", "full_action_set"):
        if getattr(options, name) != getattr(EnvOptions, name):
            raise InputError(f"{name} applies to Atari games only")
    if options.env_processes and source.backend != "gymnasium":
        raise InputError(f"env_processes is for gymnasium, and has no effect on {source.backend}")
    return source


def _is_the_users(name: str) -> bool:
    """Whether someone other than gymnasium and ale-py has registered the name."""
    if "gymnasium" not in sys.modules or (task := _in_gymnasium(name)) is None:
        return False
    maker = sys.modules["gymnasium"].registry[task].entry_point
    home = maker if isinstance(maker, str) else getattr(maker, "__module__", None) or ""
    return not home.startswith(("gymnasium.", "ale_py"))


def _in_gymnasium(name: str) -> str | None:
    """Its full id. With no version, `gymnasium.make` takes the latest."""
    import gymnasium

    if name in gymnasium.registry:
        return name
    specs = [s for s in gymnasium.registry.values() if s.id == f"{name}-v{s.version}"]
    return max(specs, key=lambda spec: spec.version or 0).id if specs else None


def _atari(
    name: str, game: str, sticky: float, options: EnvOptions, notify: Callable[[str], None]
) -> Source:
    if options.backend in ("gymnax", "jax"):
        raise InputError(
            f"{options.backend} has no Atari games; run {game} on envpool or gymnasium"
        )
    for setting in ("env_processes", "obs_axes", "action_masks", "info_keys"):
        if getattr(options, setting):
            raise InputError(f"{setting} has no effect on Atari")
    if options.env_kwargs:
        raise InputError(
            "env_kwargs does not apply to Atari; use sticky_actions, life_loss, max_episode_steps"
        )
    backend = options.backend or ("envpool" if has_envpool() else "gymnasium")
    if backend != (options.backend or "envpool"):
        notify("envpool is not installed, so Atari runs on gymnasium.")
    protocol = atari.Protocol(
        game,
        sticky if options.sticky_actions is None else options.sticky_actions,
        options.life_loss is not False,
        options.max_episode_steps or atari.TIME_LIMIT,
        options.full_action_set,
    )
    return AtariSource(name, backend, protocol)


def _named(name: str, options: EnvOptions, is_own: bool) -> Source:
    task, keep = (name, None) if is_own else PARTIAL_VIEWS.get(name, (name, None))
    backends = ["gymnasium"] if is_own else ["gymnax", "envpool", "gymnasium"]
    if ":" in name:
        module, task = name.split(":", 1)
        import_module(module)
        backends = ["gymnasium"]
        if options.backend not in (None, "gymnasium"):
            raise InputError(f"{name} is a gymnasium environment; it cannot use {options.backend}")
    if options.backend or options.env_processes:
        candidates = [options.backend or "gymnasium"]
    else:
        candidates = [b for b in backends if not (options.threaded and b == "gymnax")]

    def has(backend: str) -> bool:
        if backend != "gymnasium":
            return task in ids(backend)
        # ale-py's names count only when asked for, and not because something has imported it.
        return bool(found := _in_gymnasium(task)) and (":" in name or found in ids(backend))

    refusals: list[InputError] = []
    for backend in filter(has, candidates):
        try:
            source = _source(name, task, keep, backend, options)
            _ = options.env_kwargs and source.codec  # the next backend may take them
            return source
        except InputError as error:
            refusals.append(error)
    if refusals:
        raise InputError("; ".join(map(str, reversed(refusals)))) from refusals[-1].__cause__
    if elsewhere := list(filter(has, backends)):
        wanted = candidates[0] if len(candidates) == 1 else "a backend with actor threads"
        raise InputError(f"{name} is not on {wanted}; it is on {' and '.join(elsewhere)}")
    atari.refuse_lookalike(name)
    known = [known for backend in backends for known in ids(backend)]
    raise unknown("environment", task, [*known, *PARTIAL_VIEWS, *atari.games()])


def _source(
    name: str, task: str, keep: list[int] | None, backend: str, options: EnvOptions
) -> Source:
    kwargs, reading = dict(options.env_kwargs or {}), options.reading(keep)
    if options.max_episode_steps is not None:
        key = "max_steps_in_episode" if backend == "gymnax" else "max_episode_steps"
        kwargs[key] = options.max_episode_steps
    if backend == "envpool":
        return EnvpoolSource(name, backend, task, kwargs, reading=reading)
    if backend == "gymnax":
        has_twin = task in ids("gymnasium") and not options.env_kwargs
        twin = _source(name, task, keep, "gymnasium", options) if has_twin else None
        return GymnaxSource(name, backend, make_gymnax(task, kwargs), twin, reading=reading)
    import gymnasium

    from jaxrl_book.envs.gymnasium.source import GymnasiumSource

    spec = gymnasium.registry[_in_gymnasium(task) or task]
    factory = functools.partial(factories.from_registry, spec, kwargs)
    return GymnasiumSource(name, backend, factory, options.env_processes, reading=reading)


def _in_jax(env: Any, options: EnvOptions) -> Source:
    if options.backend not in (None, "jax"):
        raise InputError(f"this environment's backend is jax; it cannot use {options.backend}")
    limit = options.max_episode_steps
    name, given = (env, None) if isinstance(env, str) else (None, env)
    one = suites.adapted(env, dict(options.env_kwargs or {}), limit)
    return JaxSource(name, "jax", one, limit, given=given, reading=options.reading())


def _from_object(env: Any, options: EnvOptions) -> Source:
    env, params = env if isinstance(env, tuple) and len(env) == 2 else (env, None)
    backend = "gymnax" if hasattr(env, "default_params") else "gymnasium"
    reading = options.reading()
    if options.backend not in (None, backend):
        raise InputError(f"this is a {backend} environment; it cannot use {options.backend}")
    if backend == "gymnax":
        if options.env_kwargs:
            raise InputError("env_kwargs needs a name; pass (env, params) instead")
        params = env.default_params if params is None else params
        if options.max_episode_steps is not None:
            params = params.replace(max_steps_in_episode=options.max_episode_steps)
        return GymnaxSource(None, backend, (env, params), given=(env, params), reading=reading)
    import gymnasium

    from jaxrl_book.envs.gymnasium.inspection import refuse_other
    from jaxrl_book.envs.gymnasium.source import GymnasiumSource

    if is_vector := isinstance(env, gymnasium.vector.VectorEnv):
        if options.env_kwargs:
            raise InputError("env_kwargs needs a name or a function, not a VectorEnv")
    elif not callable(env):
        if hasattr(env, "step") and not isinstance(env, gymnasium.Env):
            raise refuse_other(env, "env is")
        raise InputError(
            f"env must be a name, a function that makes a gymnasium environment, a VectorEnv, a "
            f"gymnax environment or a JaxEnv, not a {type(env).__name__}. For an instance, pass "
            f"lambda: gymnasium.make(...)."
        )
    make, limit = (lambda: env) if is_vector else env, options.max_episode_steps
    factory = functools.partial(
        factories.from_function, make, dict(options.env_kwargs or {}), limit
    )
    return GymnasiumSource(
        None, backend, factory, options.env_processes, bool(limit), given=env, reading=reading
    )
