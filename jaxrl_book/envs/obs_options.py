"""From what an environment offers and what the user asks, to how a run reads it."""

import copy
import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl_book.envs import images, masks
from jaxrl_book.envs.actions import choice_sizes
from jaxrl_book.envs.infos import MASK
from jaxrl_book.envs.nesting import Description, Path, leaves_of, name_of, nest
from jaxrl_book.envs.options import EnvOptions
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError


class EnvInfo(NamedTuple):
    """What inspecting an environment showed, before any of the user's choices."""

    codec: Codec
    identity: str
    masks: Mapping[str, Any]  # one from each place that gives any
    observations: Sequence[Any] = ()
    # The rest are gymnasium's: the global random generators that it drew from, and that it may.
    generators_used: Collection[str] = ()
    generators_suspected: Collection[str] = ()
    vector_size: int | None = None


def codec_for(info: EnvInfo, options: EnvOptions) -> Codec:
    saved, codec = options.saved, dataclasses.replace(info.codec, keep=options.keep)
    if earlier := saved or options.trained:
        codec = codec.read_like(earlier)
    if saved is None and options.obs_axes is not None:
        observation = _with_axes(codec.observation, options.obs_axes)
        codec = dataclasses.replace(codec, observation=observation)
    # True, False, or None for whatever the environment has.
    wants_masks = options.action_masks if saved is None else saved.masks is not None
    if wants_masks is not False and (offered := _offered_masks(info)):
        codec = codec.with_masks(offered)
    elif wants_masks:
        places = ", ".join(masks.PLACES.values())
        raise InputError(f"this run needs action masks, and there is none in {places}")
    elif wants_masks is None or (saved is not None and saved.refuses_masks):
        codec = dataclasses.replace(codec, refuses_masks=True)
    for obs in info.observations:
        codec.encode_each([obs])  # to refuse a wrong one before anything compiles
    return codec


def in_words(codec: Codec) -> list[str]:
    lines = [
        f"The {name_of(path, 'observation')} {images.in_words(leaf)}. "
        f"To change that, give --obs-axes."
        for path, leaf in leaves_of(codec.observation)
        if leaf["type"] == "Box" and len(leaf["shape"]) > 1 and not codec.frames
    ]
    if not choice_sizes(codec.action):
        lines += [
            f"The {name_of(path, 'action')} is a choice beside a Box, so the agent gives a number "
            f"for each option, and the largest wins."
            for path, leaf in leaves_of(codec.action)
            if leaf["type"] != "Box"
        ]
    if codec.masks:
        place = masks.PLACES[codec.masks]
        lines.append(f"Using the action masks in {place}. To ignore them, give --no-action-masks.")
    return lines


def text_warnings(space: Description, path: Path = ()) -> list[str]:
    warnings = [
        f"The {name_of((*path, key), 'observation')} is text, which the agent does not see. If the "
        f"task depends on it, wrap the environment to turn it into numbers."
        for key in space.get("text", ())
    ]
    for key, item in space.get("items", ()):
        warnings += text_warnings(item, (*path, key))
    return warnings


def _offered_masks(info: EnvInfo) -> Mapping[str, Any]:
    if entry := dict(info.codec.observation.get("items", ())).get(MASK):
        return {"observation": nest(entry, lambda leaf: np.ones(leaf["shape"])), **info.masks}
    if not info.masks and any(isinstance(x, Mapping) and MASK in x for x in info.observations):
        raise InputError(
            f"the observation has an {MASK!r} that observation_space lacks. Add it there, or give "
            f"--no-action-masks."
        )
    return info.masks


def _with_axes(observation: Description, words: str) -> Description:
    """Each word is `AXES`, for every `Box` that it fits, or `name=AXES`."""
    observation = copy.deepcopy(observation)
    boxes = {".".join(map(str, p)): x for p, x in leaves_of(observation) if x["type"] == "Box"}
    for word in words.replace(",", " ").split() or [""]:
        name, _, text = word.rpartition("=")
        axes = images.checked_axes(text)
        fitting = [
            box
            for own, box in boxes.items()
            if name in ("", own)
            and "axes" in box
            and (axes == images.FLAT or len(axes) == len(box["shape"]))
        ]
        if not fitting:
            known = ", ".join(f"{own} {tuple(box['shape'])}".strip() for own, box in boxes.items())
            raise InputError(
                f"obs_axes {word} fits no Box of the observation, which has {known or 'none'}"
            )
        for box in fitting:
            box["axes"] = axes
    return observation
