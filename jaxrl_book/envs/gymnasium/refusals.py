"""Name what is wrong with something that should be a gymnasium environment, or came from one."""

from typing import Any

import numpy as np

from jaxrl_book.envs.infos import checked_info
from jaxrl_book.errors import InputError

NEW_API = (
    "Subclass gymnasium.Env, have reset(self, *, seed=None, options=None) return (obs, info), and "
    "have step return (obs, reward, terminated, truncated, info); or wrap it with shimmy."
)
PETTINGZOO = (
    "a PettingZoo environment, which is for several agents. A run trains one: wrap it as a "
    "gymnasium.Env that plays the others itself."
)
_FLAG, _NUMBER = (bool, np.bool_), (float, int, np.number)


def refuse_other(thing: Any, what: str) -> InputError:
    """For something that is neither an environment nor a vector."""
    kind, bases = type(thing).__name__, [base.__name__ for base in type(thing).__mro__]
    if {"AECEnv", "ParallelEnv"} & set(bases) or hasattr(thing, "possible_agents"):
        return InputError(f"{what} {PETTINGZOO}")
    if "JaxEnv" in bases or hasattr(thing, "default_params"):
        advice = "Pass an environment in JAX itself, and not its class or a function that makes it."
    elif "VecEnv" in bases:
        advice = "In place of Stable-Baselines3's VecEnv, pass a function that makes one copy."
    elif hasattr(thing, "observation_spec"):
        advice = "It follows dm_env's API; wrap it with shimmy."
    elif hasattr(thing, "reset") and hasattr(thing, "step"):
        advice = f"It may follow the old gym API. {NEW_API} One in JAX can be a jaxrl_book.JaxEnv."
    else:
        advice = "The factory must return the environment itself."
    return InputError(f"{what} a {kind}, not a gymnasium.Env. {advice}")


def old_api(sign: str) -> InputError:
    return InputError(f"this environment follows the old gym API: {sign}. {NEW_API}")


def checked_reset(started: Any) -> Any:
    if not isinstance(started, (tuple, list)) or len(started) != 2:
        raise old_api("reset does not return (obs, info)")
    return started[0], checked_info("reset", started[1])


def checked_step(stepped: Any, rows: int | None = None) -> Any:
    """What `step` returned. From a vector, the reward and the flags have so many `rows`."""
    if not isinstance(stepped, (tuple, list)):
        raise InputError(
            f"step must return (obs, reward, terminated, truncated, info), not {stepped!r:.60}"
        )
    if len(stepped) != 5:
        raise old_api(f"step returns {len(stepped)} values")
    obs, reward, terminated, truncated, info = stepped
    if rows or not isinstance(reward, _NUMBER):
        reward = _column("reward", reward, rows, np.float32)
    if rows or not (type(terminated) in _FLAG and type(truncated) in _FLAG):
        terminated = _column("terminated", terminated, rows, bool)
        truncated = _column("truncated", truncated, rows, bool)
    if not isinstance(info, dict):  # quicker than the full check
        checked_info("step", info)
    return obs, reward, terminated, truncated, info


def rendered(env: Any) -> Any:
    if env.render_mode != "rgb_array":
        raise InputError("a video needs an environment with render_mode='rgb_array'")
    return env.render()


def _column(name: str, value: Any, rows: int | None, dtype: type) -> Any:
    try:
        x = np.asarray(value).reshape(rows or ())
        if x.dtype.kind in "biuf" and (dtype is not bool or (x == x.astype(bool)).all()):
            return x.astype(dtype)
    except ValueError:
        pass
    expected = "true or false" if dtype is bool else "one number"
    each = f" for each of {rows} environments" if rows else ""
    raise InputError(f"the {name} from step must be {expected}{each}, not {value!r:.60}")
