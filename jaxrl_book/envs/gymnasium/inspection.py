"""Try out a gymnasium environment or vector before a run, to learn what it offers and lacks."""

import contextlib
import copy
import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

from jaxrl_book.envs import infos, masks
from jaxrl_book.envs.actions import as_choices
from jaxrl_book.envs.gymnasium.factories import layers_of, time_limit_of
from jaxrl_book.envs.gymnasium.refusals import checked_reset, checked_step, old_api
from jaxrl_book.envs.gymnasium.vector import masks_by_method
from jaxrl_book.envs.nesting import Description
from jaxrl_book.envs.obs_options import EnvInfo
from jaxrl_book.envs.spaces import Codec, describe
from jaxrl_book.errors import InputError

# By the attribute that holds the statistics, which subclasses and copies of these wrappers share.
_NORMALIZERS = {
    "obs_rms": "NormalizeObservation keeps running statistics that a run cannot save, so "
    "evaluation and the saved policy would get other inputs than training did. Remove it, and give "
    "--normalize-obs.",
    "return_rms": "NormalizeReward rescales rewards as it goes, so no reported return would be the "
    "environment's. Remove it, and give --normalize-rewards or --reward-scale.",
}


def inspect_one(env: Any) -> EnvInfo:
    codec = Codec(_described(env, "observation"), _described(env, "action"))
    _refuse_normalizers(layers_of(env))
    if not all(_takes_a_seed(layer.reset) for layer in layers_of(env)):
        raise old_api("reset takes no seed and options")
    checked_reset(env.unwrapped.reset(seed=0))  # before a wrapper can trip over it
    obs, info = checked_reset(env.reset(seed=0))
    observations, offered = [copy.deepcopy(obs)], {"info": copy.deepcopy(info.get(infos.MASK))}
    if env.has_wrapper_attr("action_masks") and callable(env.get_wrapper_attr("action_masks")):
        offered["method"] = copy.deepcopy(env.get_wrapper_attr("action_masks")())
    in_obs = obs.get(infos.MASK) if isinstance(obs, Mapping) else None
    if stepped := _first_step(env, _mildest(codec, _given({"observation": in_obs} | offered))):
        observations.append(copy.deepcopy(stepped[0]))
        if offered["info"] is None:
            offered["info"] = copy.deepcopy(stepped[4].get(infos.MASK))
    if offered.get("method", ...) is None:  # which allows everything, for now
        offered["method"] = codec.encode_each_mask([None])[0]
    limit, name = time_limit_of(env), type(env.unwrapped).__name__
    return EnvInfo(codec.observation, codec.action, limit, name, _given(offered), observations)


def inspect_vector(vector: Any) -> EnvInfo:
    observation = _described(vector, "observation", "single_")
    action, inner = _described(vector, "action", "single_"), vector.unwrapped
    _refuse_normalizers(layers_of(vector))
    for statistics, why in _NORMALIZERS.items():
        is_wrapped = hasattr(inner, "call") and any(inner.call("has_wrapper_attr", statistics))
        if is_wrapped and not _all_frozen(inner):
            raise InputError(why)
    info, by_method = checked_reset(vector.reset(seed=0))[1], masks_by_method(vector)
    in_infos = (infos.row_of(info, stream, [infos.MASK]) for stream in range(vector.num_envs))
    offered = {
        "info": next((own[infos.MASK] for own in in_infos if own), None),
        "method": None if by_method is None else by_method[0],
    }
    spec = inner.get_attr("spec")[0] if hasattr(inner, "get_attr") else vector.spec
    name, limit = (
        getattr(spec, "id", type(inner).__name__),
        getattr(spec, "max_episode_steps", None),
    )
    return EnvInfo(observation, action, limit, name, _given(offered))


def _described(env: Any, role: str, prefix: str = "") -> Description:
    if (space := getattr(env, f"{prefix}{role}_space", None)) is None:
        raise InputError(f"{type(env.unwrapped).__name__} has no {prefix}{role}_space")
    return describe(space, role)


def _given(offered: dict[str, Any]) -> dict[str, Any]:
    return {place: mask for place, mask in offered.items() if mask is not None}


def _mildest(codec: Codec, offered: dict[str, Any]) -> Any:
    """One action for the environment, which is legal if any of the masks can be read."""
    legal = None
    with contextlib.suppress(InputError):
        place, joint = masks.choose(action := as_choices(codec.action), offered)
        codec = dataclasses.replace(codec, action=action, joint=joint)
        legal = codec.encode_each_mask([offered[place]])
    return codec.actions.decode_each(codec.actions.mildest(1, legal))[0]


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
