"""From what an environment offers and what the user asks, to how a run reads it."""

import copy
import dataclasses
import math
from typing import Any, NamedTuple

from jaxrl_book.envs import images
from jaxrl_book.envs.spaces import MASK, Codec, Description, leaves_of
from jaxrl_book.errors import InputError

MASK_SOURCES = {
    "observation": f"the observation's {MASK!r}",
    "info": f"info[{MASK!r}]",
    "method": "action_masks()",
}


class EnvInfo(NamedTuple):
    """What a look at an environment showed. `masks` has a shape for each place that gives one."""

    observation: Description
    action: Description
    time_limit: int | None
    identity: str
    masks: dict[str, tuple[int, ...]] | None = None
    warnings: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class ObsOptions:
    """`saved` is a run's own codec, whose reading wins over today's rules."""

    obs_axes: str | None = None
    action_masks: bool | None = None
    info_keys: tuple[str, ...] = ()
    keep: list[int] | None = None
    saved: Codec | None = None

    def codec(self, found: EnvInfo) -> Codec:
        observation = copy.deepcopy(found.observation)
        if self.saved is not None:
            _read_as(observation, self.saved.observation)
        elif self.obs_axes is not None:
            _override(observation, self.obs_axes)
        is_wanted = self.action_masks if self.saved is None else self.saved.masks is not None
        usable = {place: shape for place, shape in _masks(found).items() if _fits(found, shape)}
        if is_wanted and not usable:
            why = self.warnings(found._replace(warnings=()), True) or [
                f"There is none in {', '.join(MASK_SOURCES.values())}."
            ]
            raise InputError(f"this run needs action masks, and discrete actions. {why[0]}")
        place = None if is_wanted is False else next(iter(usable), None)
        is_joint = place is not None and math.prod(usable[place]) != sum(found.action["sizes"])
        return Codec(observation, found.action, found.time_limit, self.keep, False, place, is_joint)

    def warnings(self, found: EnvInfo, always: bool = False) -> list[str]:
        masks, would_use = _masks(found), self.saved is None and self.action_masks is not False
        if not (always or would_use) or any(_fits(found, shape) for shape in masks.values()):
            return list(found.warnings)
        sizes = found.action.get("sizes")
        needed = f"it needs {sum(sizes)} entries" if sizes else "the actions are a Box"
        return [*found.warnings] + [
            f"The mask in {MASK_SOURCES[place]} is not used: it has shape {shape}, and {needed}."
            for place, shape in masks.items()
        ]


def in_words(codec: Codec) -> list[str]:
    lines = [
        f"The observation{''.join(f'[{key!r}]' for key in path)} {images.in_words(leaf)}. "
        f"To change that, give --obs-axes."
        for path, leaf in leaves_of(codec.observation)
        if leaf["type"] == "Box" and len(leaf["shape"]) > 1 and not codec.frames
    ]
    if codec.masks:
        place = MASK_SOURCES[codec.masks]
        lines.append(f"Using the action masks in {place}. To ignore them, give --no-action-masks.")
    return lines


def _masks(found: EnvInfo) -> dict[str, tuple[int, ...]]:
    shapes = [leaf["shape"] for path, leaf in leaves_of(found.observation) if path[:1] == (MASK,)]
    shape = tuple(shapes[0]) if len(shapes) == 1 else (sum(map(math.prod, shapes)),)
    return ({"observation": shape} if shapes else {}) | (found.masks or {})


def _fits(found: EnvInfo, shape: tuple[int, ...]) -> bool:
    """An entry for each choice of each factor, or a table of the joint actions."""
    sizes = found.action.get("sizes")
    return bool(sizes) and (math.prod(shape) == sum(sizes or ()) or list(shape) == sizes)


def _read_as(observation: Description, saved: Description) -> None:
    for (_, now), (_, then) in zip(leaves_of(observation), leaves_of(saved), strict=False):
        if now["shape"] == then["shape"] and "axes" in now:
            now |= {"axes": images.axes_of(then), "scale": then.get("scale")}


def _override(observation: Description, words: str) -> None:
    """Each word is `AXES`, for every `Box` that it fits, or `name=AXES`."""
    boxes: list[Any] = [(p, leaf) for p, leaf in leaves_of(observation) if leaf["type"] == "Box"]
    names = [".".join(map(str, path)) for path, _ in boxes]
    for word in words.replace(",", " ").split() or [""]:
        name, _, text = word.rpartition("=")
        axes = images.checked_axes(text)
        fitting = [
            leaf
            for own, (_, leaf) in zip(names, boxes, strict=True)
            if name in ("", own)
            and "axes" in leaf
            and (axes == images.FLAT or len(axes) == len(leaf["shape"]))
        ]
        if not fitting:
            known = ", ".join(
                f"{n} {tuple(b[1]['shape'])}".strip() for n, b in zip(names, boxes, strict=True)
            )
            raise InputError(
                f"obs_axes {word} fits no Box of the observation, which has {known or 'none'}"
            )
        for leaf in fitting:
            leaf["axes"] = axes
