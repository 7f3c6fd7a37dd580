"""From what the user typed or passed, to a backend and a source."""

import dataclasses
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from jaxrl_book.envs import atari
from jaxrl_book.envs.jax import suites
from jaxrl_book.envs.jax.gymnax import Gymnax, make_gymnax
from jaxrl_book.envs.jax.lazy_imports import import_gymnax
from jaxrl_book.envs.jax.protocol import JaxEnv
from jaxrl_book.envs.options import EnvOptions
from jaxrl_book.envs.sources import (
    NO_ENV,
    AtariSource,
    CompiledSource,
    EnvpoolSource,
    NoEnvironment,
    Source,
)
from jaxrl_book.envs.spaces import Codec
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
    if backend == "gymnasium":  # ale-py's are left out, whether or not it has been imported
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
    if not isinstance(env, str):
        source = _from_object(env, options)
    elif options.backend in (None, "gymnasium") and _is_the_users(env):
        source = _on_backend(env, env, "gymnasium", options)
    elif parsed := atari.parse_name(env):
        return _atari(env, *parsed, options, notify)
    elif suites.claims(env):
        _require_backend(env, "jax", options)
        source = CompiledSource(env, "jax", suites.adapted(env, options), options=options)
    elif ":" in env:
        source = _from_module(env, options)
    else:
        source = _from_name(env, options)
    for name in ("sticky_actions", "life_loss", "full_action_set"):
        if getattr(options, name) != getattr(EnvOptions, name):
            raise InputError(f"{name} applies to Atari games only")
    if options.env_processes and source.backend != "gymnasium":
        raise InputError(f"env_processes is for gymnasium, and has no effect on {source.backend}")
    return source


def without_environment(spaces: Codec, options: EnvOptions) -> Source:
    for name in (name for name in SETTINGS if name not in ("obs_axes", "action_masks")):
        if getattr(options, name) != getattr(EnvOptions, name):
            raise InputError(f"{name} has no effect without an env")
    return NoEnvironment(NO_ENV, "none", spaces, options=options)


def _is_the_users(name: str) -> bool:
    """Whether someone other than gymnasium and ale-py has registered the name."""
    spec = _gymnasium_spec(name) if "gymnasium" in sys.modules else None
    if spec is None:
        return False
    maker = spec.entry_point
    module = maker if isinstance(maker, str) else getattr(maker, "__module__", None) or ""
    return not module.startswith(("gymnasium.", "ale_py"))


def _gymnasium_spec(name: str) -> Any:
    """Its registration, or None. With no version, it is the latest, as for `gymnasium.make`."""
    from gymnasium import registry

    versions = [spec for spec in registry.values() if spec.id == f"{name}-v{spec.version}"]
    return registry.get(name) or max(versions, key=lambda spec: spec.version or 0, default=None)


def _has(backend: str, task: str) -> bool:
    if backend == "gymnasium" and (spec := _gymnasium_spec(task)):
        task = spec.id
    return task in ids(backend)


def _require_backend(name: str, backend: str, options: EnvOptions) -> None:
    if options.backend not in (None, backend):
        raise InputError(f"{name} is a {backend} environment; it cannot use {options.backend}")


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
    if not options.backend and not has_envpool():
        notify("envpool is not installed, so Atari runs on gymnasium.")
    protocol = atari.Protocol(
        game,
        sticky if options.sticky_actions is None else options.sticky_actions,
        options.life_loss is not False,
        options.max_episode_steps or atari.TIME_LIMIT,
        options.full_action_set,
    )
    return AtariSource(name, backend, protocol)


def _from_module(name: str, options: EnvOptions) -> Source:
    """`module:Class` for a `JaxEnv`, or `module:Id` if the module registers it with gymnasium."""
    module, task = name.split(":", 1)
    found = getattr(import_module(module), task, None)
    if isinstance(found, type) and issubclass(found, JaxEnv):
        _require_backend(name, "jax", options)
        try:
            one = found(**options.env_kwargs or {})
        except TypeError as error:
            raise InputError(f"cannot make {name}: {error}") from error
        return CompiledSource(name, "jax", one, options=options)
    _require_backend(name, "gymnasium", options)
    if _gymnasium_spec(task) is None:
        raise _unknown(task, ["gymnasium"])
    return _on_backend(name, task, "gymnasium", options)


def _from_name(name: str, options: EnvOptions) -> Source:
    """On the first backend that has the name and takes the `env_kwargs`."""
    task, keep = PARTIAL_VIEWS.get(name, (name, None))
    if options.backend or options.env_processes:
        candidates = [options.backend or "gymnasium"]
    else:
        candidates = ["envpool", "gymnasium"] if options.threaded else _BACKENDS
    refusals: list[InputError] = []
    for backend in candidates:
        if not _has(backend, task):
            continue
        try:
            source = _on_backend(name, task, backend, dataclasses.replace(options, keep=keep))
            if options.env_kwargs:
                _ = source.codec  # which tries them
            return source
        except InputError as error:
            refusals.append(error)
    if refusals:
        raise InputError("; ".join(map(str, reversed(refusals)))) from refusals[-1].__cause__
    if elsewhere := [backend for backend in _BACKENDS if _has(backend, task)]:
        wanted = candidates[0] if len(candidates) == 1 else "a backend with actor threads"
        raise InputError(f"{name} is not on {wanted}; it is on {' and '.join(elsewhere)}")
    atari.refuse_lookalike(name)
    raise _unknown(task, _BACKENDS)


def _unknown(task: str, backends: list[str]) -> InputError:
    known = [name for backend in backends for name in ids(backend)]
    return unknown("environment", task, [*known, *PARTIAL_VIEWS, *atari.games()])


def _on_backend(name: str, task: str, backend: str, options: EnvOptions) -> Source:
    if backend == "envpool":
        return EnvpoolSource(name, backend, task, options=options)
    if backend == "gymnasium":
        from jaxrl_book.envs.gymnasium.source import from_registration

        return from_registration(name, _gymnasium_spec(task), options)
    has_twin = task in ids("gymnasium") and not options.env_kwargs
    twin = _on_backend(name, task, "gymnasium", options) if has_twin else None
    one = Gymnax(*make_gymnax(task, options.env_kwargs or {}), options.max_episode_steps)
    return CompiledSource(name, backend, one, twin, options=options)


def _from_object(given: Any, options: EnvOptions) -> Source:
    if suites.claims(given):
        _require_backend("this", "jax", options)
        one = suites.adapted(given, options)
        return CompiledSource(None, "jax", one, given=given, options=options)
    env, params = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    if hasattr(env, "default_params") and not isinstance(env, type):
        _require_backend("this", "gymnax", options)
        if options.env_kwargs:
            raise InputError("env_kwargs needs a name; pass (env, params) instead")
        params = env.default_params if params is None else params
        one = Gymnax(env, params, options.max_episode_steps)
        return CompiledSource(None, "gymnax", one, given=(env, one.params), options=options)
    from jaxrl_book.envs.gymnasium.source import from_object

    _require_backend("this", "gymnasium", options)
    return from_object(env, options)
