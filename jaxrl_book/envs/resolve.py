"""From what the user typed or passed, to a backend and a source."""

import dataclasses
import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from jaxrl_book.envs import atari
from jaxrl_book.envs.gymnasium import factories
from jaxrl_book.envs.jax import suites
from jaxrl_book.envs.jax.gymnax import Gymnax, make_gymnax
from jaxrl_book.envs.jax.lazy_imports import import_gymnax
from jaxrl_book.envs.options import EnvOptions
from jaxrl_book.envs.sources import AtariSource, CompiledSource, EnvpoolSource, Source
from jaxrl_book.errors import InputError, unknown
from jaxrl_book.importing import import_module

# Environments with part of the observation hidden: the original, and the entries that are left.
PARTIAL_VIEWS = {"CartPoleNoVelocity-v1": ("CartPole-v1", [0, 2])}
# The options that are settings of a run.
SETTINGS = [field.name for field in dataclasses.fields(EnvOptions) if not field.kw_only]
_BACKENDS = ["gymnax", "envpool", "gymnasium"]


def listing() -> dict[str, list[str]]:
    """Every name, with what it runs on."""
    homes = {game: ["Atari"] for game in atari.games()}
    for backend in _BACKENDS:
        for name in ids(backend):
            homes.setdefault(name, []).append(backend)
    homes |= {view: homes[original] for view, (original, _) in PARTIAL_VIEWS.items()}
    return homes | {f"{suite}/NAME": [f"jax, with the extra {suite}"] for suite in suites.SUITES}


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
        raise InputError(
            "envpool is not installed, and has no build for Python 3.15; use backend gymnasium"
        )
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
    options = dataclasses.replace(options, keep=keep)
    backends = ["gymnasium"] if is_own else _BACKENDS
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
            source = _source(name, task, backend, options)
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


def _source(name: str, task: str, backend: str, options: EnvOptions) -> Source:
    if backend == "envpool":
        return EnvpoolSource(name, backend, task, options=options)
    kwargs = dict(options.env_kwargs or {})
    if backend == "gymnax":
        has_twin = task in ids("gymnasium") and not kwargs
        twin = _source(name, task, "gymnasium", options) if has_twin else None
        one = Gymnax(*make_gymnax(task, kwargs), options.max_episode_steps)
        return CompiledSource(name, backend, one, twin, options=options)
    import gymnasium

    from jaxrl_book.envs.gymnasium.source import GymnasiumSource

    if options.max_episode_steps is not None:
        kwargs["max_episode_steps"] = options.max_episode_steps
    spec = gymnasium.registry[_in_gymnasium(task) or task]
    factory = functools.partial(factories.from_registry, spec, kwargs)
    return GymnasiumSource(name, backend, factory, options=options)


def _in_jax(env: Any, options: EnvOptions) -> Source:
    if options.backend not in (None, "jax"):
        raise InputError(f"this environment's backend is jax; it cannot use {options.backend}")
    name, given = (env, None) if isinstance(env, str) else (None, env)
    return CompiledSource(name, "jax", suites.adapted(env, options), given=given, options=options)


def _from_object(env: Any, options: EnvOptions) -> Source:
    env, params = env if isinstance(env, tuple) and len(env) == 2 else (env, None)
    is_gymnax = hasattr(env, "default_params") and not isinstance(env, type)
    backend = "gymnax" if is_gymnax else "gymnasium"
    if options.backend not in (None, backend):
        raise InputError(f"this is a {backend} environment; it cannot use {options.backend}")
    if is_gymnax:
        if options.env_kwargs:
            raise InputError("env_kwargs needs a name; pass (env, params) instead")
        one = Gymnax(
            env, env.default_params if params is None else params, options.max_episode_steps
        )
        return CompiledSource(None, backend, one, given=(env, one.params), options=options)
    import gymnasium

    from jaxrl_book.envs.gymnasium.refusals import refuse_other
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
    make, kwargs = (lambda: env) if is_vector else env, dict(options.env_kwargs or {})
    factory = functools.partial(factories.from_function, make, kwargs, options.max_episode_steps)
    return GymnasiumSource(None, backend, factory, given=env, options=options)
