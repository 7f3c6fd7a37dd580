"""Try out a gymnasium environment or vector before a run, to learn what it offers and lacks."""

import contextlib
import inspect
from typing import Any

import gymnasium
import numpy as np

from jaxrl_book.envs import infos
from jaxrl_book.envs.gymnasium.factories import layers_of
from jaxrl_book.envs.gymnasium.vector import masks_by_method
from jaxrl_book.envs.obs_options import EnvInfo
from jaxrl_book.envs.spaces import describe
from jaxrl_book.errors import InputError

NEW_API = (
    "Subclass gymnasium.Env, have reset(self, *, seed=None, options=None) return (obs, info), and "
    "have step return (obs, reward, terminated, truncated, info); or wrap it with shimmy."
)
_RUNNING_WRAPPERS = {
    "NormalizeObservation": "so evaluation and the saved policy get other inputs than training "
    "did. Remove it, and give --normalize-obs",
    "NormalizeReward": "so the logged returns are not the raw ones. Remove it, and give "
    "--normalize-rewards or --reward-scale",
}


def refuse_other(thing: Any, what: str) -> InputError:
    """For something that is neither an environment nor a vector."""
    if hasattr(thing, "reset") and hasattr(thing, "step"):
        return InputError(
            f"{what} a {type(thing).__name__}, not a gymnasium.Env; it may follow the old gym "
            f"API. {NEW_API} An environment written in JAX can be a jaxrl_book.JaxEnv."
        )
    return InputError(f"{what} a {type(thing).__name__}, not a gymnasium.Env")


def look_at_one(env: Any) -> EnvInfo:
    observation = describe(env.observation_space, "observation")
    action, masks = describe(env.action_space, "action"), {}
    if not all(_takes_a_seed(layer.reset) for layer in layers_of(env)):
        raise _old_api("reset takes no seed and options")
    if not _is_pair(env.unwrapped.reset(seed=0)):
        raise _old_api("reset does not return (obs, info)")
    if not _is_pair(started := env.reset(seed=0)):
        raise _old_api("a wrapper's reset does not return (obs, info)")
    obs, info = started
    offered = {"info": info.get(infos.MASK)}
    if env.has_wrapper_attr("action_masks") and callable(env.get_wrapper_attr("action_masks")):
        offered["method"] = env.get_wrapper_attr("action_masks")()
    given = obs.get(infos.MASK) if isinstance(obs, dict) else None
    known = next((x for x in (given, *offered.values()) if x is not None), None)
    if offered["info"] is None:
        offered["info"] = _first_step(env, action, known).get(infos.MASK)
    else:
        _first_step(env, action, known)
    masks = {k: infos.one_mask(x).shape for k, x in offered.items() if x is not None}
    limits = (getattr(layer, "_max_episode_steps", None) for layer in layers_of(env))
    limit, name = next(filter(None, limits), None), type(env.unwrapped).__name__
    return EnvInfo(observation, action, limit, name, masks, _warnings(env))


def look_at_vector(vector: Any) -> EnvInfo:
    observation = describe(vector.single_observation_space, "observation")
    action = describe(vector.single_action_space, "action")
    info, by_method = vector.reset(seed=0)[1], masks_by_method(vector)
    offered = {"info": info.get(infos.MASK), "method": by_method}
    masks = {k: infos.one_mask(x[0]).shape for k, x in offered.items() if x is not None}
    inner = vector.unwrapped
    spec = inner.get_attr("spec")[0] if hasattr(inner, "get_attr") else vector.spec
    warnings = [w for layer in (vector, *getattr(inner, "envs", [])[:1]) for w in _warnings(layer)]
    name = getattr(spec, "id", type(inner).__name__)
    limit = getattr(spec, "max_episode_steps", None)
    return EnvInfo(observation, action, limit, name, masks, tuple(warnings))


def _first_step(env: Any, action: dict[str, Any], mask: Any) -> dict[str, Any]:
    """The `info` of a step with the mildest legal action. Other faults are the run's to meet."""
    if "sizes" in action:
        sizes = action["sizes"]
        legal = np.ones(sum(sizes)) if mask is None else infos.one_mask(mask) != 0
        if legal.size == sum(sizes):
            chosen: Any = [x.argmax() for x in np.split(legal.ravel(), np.cumsum(sizes)[:-1])]
        else:
            chosen = np.unravel_index(legal.argmax() % np.prod(sizes), sizes)
        mild = np.add(chosen, action["start"])
    else:
        mild = np.clip(0, action["low"], action["high"])
    try:
        stepped = env.step(mild.reshape(action["shape"]).astype(action["dtype"])[()])
    except Exception as error:
        if isinstance(error, ValueError) and "expected 5, got 4" in str(error):  # a wrapper's
            raise _old_api("step returns four values") from None
        return {}
    if len(stepped) != 5:
        raise _old_api(f"step returns {len(stepped)} values")
    return stepped[4] or {}


def _takes_a_seed(reset: Any) -> bool:
    with contextlib.suppress(TypeError):
        return bool(inspect.signature(reset).bind(seed=0))
    return False


def _is_pair(started: Any) -> bool:
    return isinstance(started, tuple | list) and len(started) == 2 and isinstance(started[1], dict)


def _old_api(sign: str) -> InputError:
    return InputError(f"this environment follows the old gym API: {sign}. {NEW_API}")


def _warnings(env: Any) -> tuple[str, ...]:
    kinds = gymnasium.wrappers, gymnasium.wrappers.vector
    return tuple(
        f"gymnasium's {name} keeps running statistics that a run cannot save, {advice}."
        for name, advice in _RUNNING_WRAPPERS.items()
        for layer in layers_of(env)
        if isinstance(layer, tuple(getattr(kind, name) for kind in kinds))
        and getattr(layer, "update_running_mean", True)
    )
