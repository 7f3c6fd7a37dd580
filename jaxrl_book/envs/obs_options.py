"""From what an environment offers and what the user asks, to how a run reads it."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl_book.envs import images, masks
from jaxrl_book.envs.actions import as_choices, choice_sizes
from jaxrl_book.envs.infos import MASK
from jaxrl_book.envs.nesting import Description, Path, leaves_of, name_of, nest
from jaxrl_book.envs.options import EnvOptions
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError


class EnvInfo(NamedTuple):
    """What inspecting an environment showed. `masks` has one from each place that gives any."""

    observation: Description
    action: Description
    time_limit: int | None
    identity: str
    masks: Mapping[str, Any]
    observations: Sequence[Any] = ()


def codec_for(found: EnvInfo, options: EnvOptions) -> Codec:
    saved = options.saved
    codec = Codec(found.observation, found.action, found.time_limit, options.keep)
    if earlier := saved or options.trained:
        codec = codec.read_like(earlier)
    if saved is None and options.obs_axes is not None:
        codec = dataclasses.replace(
            codec, observation=_with_axes(codec.observation, options.obs_axes)
        )
    # True, False, or None for whatever the environment has.
    wants_masks = options.action_masks if saved is None else saved.masks is not None
    if wants_masks is not False and (offered := _offered_masks(found)):
        place, joint = masks.choose(action := as_choices(found.action), offered)
        codec = dataclasses.replace(codec, action=action, masks=place, joint=joint)
    elif wants_masks:
        places = ", ".join(masks.PLACES.values())
        raise InputError(f"this run needs action masks, and there is none in {places}")
    elif wants_masks is None or (saved is not None and saved.refuses_masks):
        codec = dataclasses.replace(codec, refuses_masks=True)
    for obs in found.observations:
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
    return [
        f"The {name_of((*path, key), 'observation')} is text, which the agent does not see. If the "
        f"task depends on it, wrap the environment to turn it into numbers."
        for key in space.get("text", ())
    ] + [line for key, item in space.get("items", ()) for line in text_warnings(item, (*path, key))]


def _offered_masks(found: EnvInfo) -> Mapping[str, Any]:
    if entry := dict(found.observation.get("items", ())).get(MASK):
        return {"observation": nest(entry, lambda leaf: np.ones(leaf["shape"])), **found.masks}
    if not found.masks and any(isinstance(x, Mapping) and MASK in x for x in found.observations):
        raise InputError(
            f"the observation has an {MASK!r} that observation_space lacks. Add it there, or give "
            f"--no-action-masks."
        )
    return found.masks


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
