"""Try out a gymnasium environment or vector before a run, to learn what it offers and lacks."""

import contextlib
import copy
import inspect
from collections.abc import Mapping
from typing import Any

from jaxrl_book.envs import infos
from jaxrl_book.envs.gymnasium import global_random
from jaxrl_book.envs.gymnasium.factories import layers_of, time_limit_of
from jaxrl_book.envs.gymnasium.refusals import checked_reset, checked_step, old_api
from jaxrl_book.envs.gymnasium.vector import masks_by_method, masks_in
from jaxrl_book.envs.obs_options import EnvInfo
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError

# By the attribute that holds the statistics, which subclasses and copies of these wrappers share.
_NORMALIZERS = {
    "obs_rms": "NormalizeObservation keeps running statistics that a run cannot save, so "
    "evaluation and the saved policy would get other inputs than training did. Remove it, and give "
    "--normalize-obs.",
    "return_rms": "NormalizeReward rescales rewards as it goes, so no reported return would be the "
    "environment's. Remove it, and give --normalize-rewards or --reward-scale.",
}


def inspect_one(env: Any, generators: global_random.Seeded) -> EnvInfo:
    layers = layers_of(env)
    codec = _codec(env, "", time_limit_of(env))
    _refuse_normalizers(layers)
    if not all(_takes_a_seed(layer.reset) for layer in layers):
        raise old_api("reset takes no seed and options")
    checked_reset(env.unwrapped.reset(seed=0))  # before a wrapper can trip over it
    obs, info = checked_reset(env.reset(seed=0))
    observations, offered = [copy.deepcopy(obs)], {"info": copy.deepcopy(info.get(infos.MASK))}
    if env.has_wrapper_attr("action_masks") and callable(env.get_wrapper_attr("action_masks")):
        offered["method"] = copy.deepcopy(env.get_wrapper_attr("action_masks")())
    in_obs = obs.get(infos.MASK) if isinstance(obs, Mapping) else None
    action = _harmless_action(codec, _given({"observation": in_obs} | offered))
    if stepped := _first_step(env, action):
        observations.append(copy.deepcopy(stepped[0]))
        if offered["info"] is None:
            offered["info"] = copy.deepcopy(stepped[4].get(infos.MASK))
    if "method" in offered and offered["method"] is None:  # which allows everything, for now
        offered["method"] = codec.encode_each_mask([None])[0]
    name, used = type(env.unwrapped).__name__, generators.used()
    suspected = used | global_random.suspected(layers)
    return EnvInfo(codec, name, _given(offered), observations, used, suspected)


def inspect_vector(vector: Any) -> EnvInfo:
    inner = vector.unwrapped
    spec = inner.get_attr("spec")[0] if hasattr(inner, "get_attr") else vector.spec
    codec = _codec(vector, "single_", getattr(spec, "max_episode_steps", None))
    _refuse_normalizers(layers_of(vector))
    for statistics, why in _NORMALIZERS.items():
        is_wrapped = hasattr(inner, "call") and any(inner.call("has_wrapper_attr", statistics))
        if is_wrapped and not _all_frozen(inner):
            raise InputError(why)
    _, info = checked_reset(vector.reset(seed=0))
    in_infos, by_method = masks_in(info, range(vector.num_envs)), masks_by_method(vector)
    offered = {
        "info": next((mask for mask in in_infos if mask is not None), None),
        "method": None if by_method is None else by_method[0],
    }
    name = getattr(spec, "id", type(inner).__name__)
    return EnvInfo(codec, name, _given(offered), vector_size=vector.num_envs)


def _codec(env: Any, prefix: str, time_limit: int | None) -> Codec:
    spaces = []
    for name in (f"{prefix}observation_space", f"{prefix}action_space"):
        if getattr(env, name, None) is None:
            raise InputError(f"{type(env.unwrapped).__name__} has no {name}")
        spaces.append(getattr(env, name))
    return Codec.of(spaces[0], spaces[1], time_limit)


def _given(offered: dict[str, Any]) -> dict[str, Any]:
    return {place: mask for place, mask in offered.items() if mask is not None}


def _harmless_action(codec: Codec, offered: dict[str, Any]) -> Any:
    """One for the environment: zero, or the first that is legal if a mask can be read."""
    legal = None
    with contextlib.suppress(InputError):
        codec = codec.with_masks(offered)
        legal = codec.encode_each_mask([offered[str(codec.masks)]])
    return codec.actions.decode_each(codec.actions.placeholder(1, legal))[0]


def _first_step(env: Any, action: Any) -> Any:
    """What `step` returns, or None if it raises: that is the run's to meet."""
    try:
        stepped = env.step(action)
    except Exception as error:
        if isinstance(error, ValueError) and "expected 5, got 4" in str(error):  # a wrapper's
            raise old_api("step returns four values") from None
        return None
    return checked_step(stepped)


def _takes_a_seed(reset: Any) -> bool:
    with contextlib.suppress(TypeError):
        return bool(inspect.signature(reset).bind(seed=0))
    return False


def _refuse_normalizers(layers: list[Any]) -> None:
    """Frozen statistics are a fixed transformation, and do no harm."""
    for layer in layers:
        for statistics, why in _NORMALIZERS.items():
            if statistics in vars(layer) and getattr(layer, "update_running_mean", True):
                raise InputError(why)


def _all_frozen(vector: Any) -> bool:
    can_freeze = all(vector.call("has_wrapper_attr", "update_running_mean"))
    return can_freeze and not any(vector.get_attr("update_running_mean"))
