"""Functions that make one gymnasium environment. They can be sent to another process."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium

from jaxrl_book.errors import InputError

# TimeLimit has no public way to change its limit, nor to show it if the environment has no spec.
_LIMIT = "_max_episode_steps"


def from_registry(spec: Any, kwargs: dict[str, Any], render: bool) -> Any:
    """`spec` is an `EnvSpec`, because another process lacks the user's registrations."""
    if render:
        with from_registry(spec, kwargs, False) as plain:
            if "rgb_array" not in plain.metadata.get("render_modes", ()):
                raise InputError(f"{spec.id} does not render to rgb_array, so it has no video")
        kwargs = kwargs | {"render_mode": "rgb_array"}
    gymnasium.registry.setdefault(spec.id, spec)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is out of date")
        return gymnasium.make(spec.id, **kwargs)


def from_function(
    make: Callable[..., Any], kwargs: dict[str, Any], time_limit: int | None, render: bool
) -> Any:
    env = make(**kwargs)
    if time_limit is None or not isinstance(env, gymnasium.Env):
        return env
    for layer in layers_of(env):
        if isinstance(layer, gymnasium.wrappers.TimeLimit):  # ours replaces it, and may be longer
            setattr(layer, _LIMIT, sys.maxsize)
    return gymnasium.wrappers.TimeLimit(env, time_limit)


def time_limit_of(env: Any) -> int | None:
    limits = (getattr(layer, _LIMIT, None) for layer in layers_of(env))
    return next((limit for limit in limits if limit), None)


def layers_of(env: Any) -> list[Any]:
    """An environment or a vector, from its outermost wrapper inwards."""
    return [env] if env is env.unwrapped else [env, *layers_of(env.env)]
