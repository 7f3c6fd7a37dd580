"""From what the user typed or passed, to a backend and a source."""

import dataclasses
import importlib
import importlib.util
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from jaxrl_book.envs import atari
from jaxrl_book.envs.gymnax_env import GymnaxEnv, make_gymnax
from jaxrl_book.envs.lazy_imports import import_gymnax
from jaxrl_book.envs.sources import (
    AtariSource,
    EnvpoolSource,
    GymnasiumSource,
    GymnaxSource,
    Source,
)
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
    threaded: bool = False


def ids(backend: str) -> list[str]:
    """The names that a backend knows, apart from Atari games."""
    if backend == "gymnax":
        return ["CartPole-v0", *import_gymnax().registered_envs]
    if backend == "gymnasium":
        import gymnasium

        specs = gymnasium.registry.items()
        return [name for name, spec in specs if "ale_py" not in str(spec.entry_point)]
    if not has_envpool():
        return []
    import envpool

    games = set(map(atari.envpool_name, atari.games()))
    return [name for name in envpool.list_all_envs() if name not in games]


def has_envpool() -> bool:
    return sys.modules.get("envpool", ...) is not None and bool(importlib.util.find_spec("envpool"))


def resolve(
    env: Any, options: EnvOptions | None = None, notify: Callable[[str], None] = lambda _: None
) -> Source:
    """`env` is a name, a gymnasium factory, a gymnax environment, or one with its parameters."""
    options = options or EnvOptions()
    if options.backend == "envpool" and not has_envpool():
        raise InputError("envpool is not installed; use backend gymnasium")
    if isinstance(env, str) and (parsed := atari.parse_name(env)):
        return _atari(env, *parsed, options, notify)
    source = _named(env, options) if isinstance(env, str) else _from_object(env, options)
    for name in ("sticky_actions", "life_loss"):
        if getattr(options, name) is not None:
            raise InputError(f"{name} applies to Atari games only")
    return source


def _atari(
    name: str, game: str, sticky: float, options: EnvOptions, notify: Callable[[str], None]
) -> Source:
    if options.backend == "gymnax":
        raise InputError(f"gymnax has no Atari games; run {game} on envpool or gymnasium")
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
    )
    return AtariSource(name, backend, protocol)


def _named(name: str, options: EnvOptions) -> Source:
    task, keep = PARTIAL_VIEWS.get(name, (name, None))
    backends = ["gymnax", "envpool", "gymnasium"]
    if ":" in name:
        module, task = name.split(":", 1)
        import_module(module)
        backends = ["gymnasium"]
        if options.backend not in (None, "gymnasium"):
            raise InputError(f"{name} is a gymnasium environment; it cannot use {options.backend}")
    if options.backend:
        candidates = [options.backend]
    else:
        candidates = [b for b in backends if not (options.threaded and b == "gymnax")]
    for backend in candidates:
        if task in ids(backend):
            return _source(name, task, keep, backend, options)

    if elsewhere := [backend for backend in backends if task in ids(backend)]:
        wanted = options.backend or "a backend with actor threads"
        raise InputError(f"{name} is not on {wanted}; it is on {' and '.join(elsewhere)}")
    known = [known for backend in backends for known in ids(backend)]
    raise unknown("environment", task, [*known, *PARTIAL_VIEWS, *atari.games()])


def _source(
    name: str, task: str, keep: list[int] | None, backend: str, options: EnvOptions
) -> Source:
    kwargs = dict(options.env_kwargs or {})
    if options.max_episode_steps is not None:
        key = "max_steps_in_episode" if backend == "gymnax" else "max_episode_steps"
        kwargs[key] = options.max_episode_steps
    if backend == "envpool":
        return EnvpoolSource(name, backend, task, kwargs, keep)
    if backend == "gymnax":
        has_twin = task in ids("gymnasium") and not options.env_kwargs
        twin = _source(name, task, keep, "gymnasium", options) if has_twin else None
        return GymnaxSource(name, backend, GymnaxEnv.wrap(*make_gymnax(task, kwargs), keep), twin)

    def factory(render: bool) -> Any:
        import gymnasium

        if render and "rgb_array" not in factory(False).metadata.get("render_modes", ()):
            raise InputError(f"{name} does not render to rgb_array, so it has no video")
        rendering: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is out of date")
            return gymnasium.make(task, **kwargs | rendering)

    return GymnasiumSource(name, backend, factory, keep)


def _from_object(env: Any, options: EnvOptions) -> Source:
    env, params = env if isinstance(env, tuple) and len(env) == 2 else (env, None)
    backend = "gymnax" if hasattr(env, "default_params") else "gymnasium"
    if options.backend not in (None, backend):
        raise InputError(f"this is a {backend} environment; it cannot use {options.backend}")
    if backend == "gymnax":
        if options.env_kwargs:
            raise InputError("env_kwargs needs a name; pass (env, params) instead")
        params = env.default_params if params is None else params
        if options.max_episode_steps is not None:
            params = params.replace(max_steps_in_episode=options.max_episode_steps)
        return GymnaxSource(None, backend, GymnaxEnv.wrap(env, params), given=(env, params))
    if not callable(env):
        raise InputError(
            f"env must be a name, a gymnax environment or a function that makes a gymnasium one, "
            f"not a {type(env).__name__}. For an instance, pass lambda: gymnasium.make(...)."
        )

    def factory(render: bool) -> Any:
        from gymnasium.wrappers import TimeLimit

        made = env(**options.env_kwargs or {})
        return TimeLimit(made, options.max_episode_steps) if options.max_episode_steps else made

    return GymnasiumSource(None, backend, factory, given=env)
